"""What the public calls share.

settings    the keywords that they all take
outcome     a call's task, and what it returns
records     a task for each of several independent records
execution   runs a call's task, stamps its result and issues its warnings
problem     a model with its times, data and inputs, and the way from it to a `Staging`
request     what is to be reported
flow        one population taken through the engine, and its estimates as a Dataset
resuming    the state that a result keeps, and a run that starts from it
new_data    the data of a resumed filter, joined to what came before
"""
