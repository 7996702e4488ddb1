"""What the public calls share.

settings    the keywords that they all take
execution   runs a call's task, stamps its result and issues its warnings
problem     a model with its times, data and inputs, and the way from it to a `Staging`
request     what is to be reported
flow        one population taken through the engine, and its estimates as a Dataset
"""
