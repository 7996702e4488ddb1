"""What the public calls share.

At the door:
    settings      the keywords that they all take
    request       what is to be reported
    problem       a model with its times and inputs, and the way from it to a `Staging`
    filtering     a problem with observations and their records
    records       a task for each of several independent records
Running:
    outcome       a call's task, and what it returns
    execution     runs a task, stamps its result and issues its warnings
    traces        a model traced once, for runs that differ only in real parameters
    flow          one population taken through the engine
    doubts        what a user should be told of it
    summaries     a flow over time, behind `simulate` and `particle_filter`
    variables     its estimates as the variables of a Dataset
Carrying on:
    resuming      the state that a result keeps, and a run that starts from it
    new_data      the data of a resumed filter, joined to what came before
Long-run rates:
    long_run/     a decay rate or a time average, over a given time or to a tolerance
"""
