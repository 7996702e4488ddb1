from moran.engine.program import Program
from moran.selection import Rule


def event_driven(program: Program, rule: Rule) -> Program:
    return program
