"""The record through which Python and compiled code share a run, and the codes that they use."""

from enum import IntEnum

import numpy as np

GROUPS = 128  # families start as this many interleaved groups, so that a label is one byte
MOST_TALLIES = 17  # in one span of entries
CACHE_LINE = 16  # int64 entries between counters that different threads write

# Jobs that the threads share, chunk by chunk.
ADVANCE, CENSUS, READ_CLOCKS, JUMP, DISMISS = range(5)
# Selection rules.
WEIGHTED, ACCEPT_REJECT, SYSTEMATIC = range(3)
# Columns of the table of stages.
ADDRESS, TABLES, NORMALS, WORDS, PARTNERS, NOISE_ROWS, MOVES, WEIGHS, PLAIN, STAGE_SIZE = range(10)
# A chunk's tally: sums of w = exp(log_weight - REFERENCE), then sums for each channel f.
REFERENCE, TOP, FOURTH_ROOTS, ROOTS, MASS, MASS_SQUARED, TALLY_HEAD = range(7)
PIVOT, FIRST, SECOND, TALLY_CHANNEL = range(4)  # the sums are of w (f - PIVOT) and its square
# A chunk's part in a round of selection.
JUMPERS, HOSTS, EXCESS, GUESTS_BEFORE, JUMPERS_BEFORE, EXCESS_BEFORE = range(6)
# A report, and its entries for each channel. The last two are sums over past renewals.
LOG_Z, LOG_Z_VARIANCE, TERM_VARIANCE, ESS, FAMILIES, COLLAPSED, RENEWALS, JUMPS = range(8)
UNSEEN, DOUBT, LAST_DOUBT, LASTING_DOUBT, BLIND = range(8, 13)
GROWTH, LONE, LONE_IN_ROOTS, AT_ONCE, REPORT_HEAD = range(13, 18)
MEAN, VARIANCE, MEAN_VARIANCE, WITH_LOG_Z, UNDER_OLD, UNDER_YOUNG, REPORT_CHANNEL = range(7)
# A logged round: the time, the reports made before it, and where its jumps end in the log.
ROUND_SIZE = 3


class Status(IntEnum):
    PAUSED = 0  # at the limit, or with a full buffer
    NEEDS_PYTHON = 1  # the next stage holds plain Python; its noise has been drawn
    FAULT = 2
    EXTINCT = 3
    EPSILON_TOO_LARGE = 4


# What a run must remember, beside its arrays, to carry on.
PROGRESS = np.dtype(
    [
        ("log_offset", "f8"),  # taken out of the log-weights by rounds
        ("bank", "f8"),  # the variance of log Z that renewals have put by
        ("term_bank", "f8"),  # the same, for its change since the last report
        ("unseen", "f8"),  # the sum of squared allowances for tails that the sample cannot show
        ("last_young", "f8"),  # the variance of log Z under the young labels, at the last renewal
        ("when_young", "f8"),  # the sum of those
        ("when_old", "f8"),  # the sum of what each had grown to, one renewal later
        ("last_doubt", "f8"),  # that the weights of the last round had shown their peak
        ("lasting_doubt", "f8"),  # the same for earlier rounds too, fading
        ("at_once", "f8"),  # the variance that each round's weights and jumps gave log Z, summed
        ("lone", "f8"),  # with the next, `tails.lone_parts`, summed over rounds
        ("lone_in_roots", "f8"),
        ("suspense", "f8"),  # the sum of 1 / ESS over rounds since the last census
        ("collapse_time", "f8"),
        ("collapse_ess", "f8"),
        ("blind_for", "i8"),  # inspections to come before means have errors again
        ("renewals", "i8"),
        ("rounds_held", "i8"),
        ("jumps", "i8"),
        ("due", "i8"),  # whether to inspect the weights before the next move
        ("countdown", "i8"),
        ("since_round", "i8"),
        ("last_gap", "i8"),
    ]
)

_ADDRESSES = """
    self work state log_weight weight old young streams own_stream bounds channel_rows stages kinds
    rows parameters scratch plain_noise signals tallies tables merged summary shares memory
    last_gaps
    lottery jumpers hosts guests hosts_of spare log_counts rounds reports snapshots faults
    fault_noise seen_labels
"""
_INTEGERS = """
    n padded stride block pitch n_chunks n_rows n_channels n_features first_law row_size scratch_size
    noise_size n_columns rule observing_stage cursor limit applied span_end span_gauge fresh
    census_labels census_channels n_reports report_capacity snapshot_rows n_rounds round_capacity
    n_logged log_capacity n_jumpers
"""
_REALS = """
    threshold epsilon furthest top mass ess ess_of_roots ess_of_fourth_roots floor ceiling offset
    guests_per_excess
"""

ENGINE = np.dtype(
    [(name, "i8") for name in (_ADDRESSES + _INTEGERS).split()]
    + [(name, "f8") for name in _REALS.split()]
    + PROGRESS.descr,
    align=True,
)
