"""The results in theory.csv and training.csv, in their order. A model adds its own overlaps."""

from attnphase.family.heads import HeadColumns
from attnphase.theory.row import GROWTHS, Diagnostics

LABEL = "label"  # of a member, in a study that gives any
LOSSES = ["train_loss", "test_error"]
FAMILY_VALUES = ["q", "m", "theta", *LOSSES]
EXTENSIVE_VALUES = ["q", "m", *LOSSES, "rank", "matrix_error"]
DIAGNOSTICS = list(Diagnostics.__annotations__)
HEADS = list(HeadColumns.__annotations__)
CURVATURE = ["curvature", "curvature_err", "curvature_status"]
OF_EVERY_RUN = ["test_error_err", "vanished"]
FAMILY_RUN = [
    *(
        "status",
        "mechanism",
        *FAMILY_VALUES,
        "cos_semantic",
        "cos_positional",
        "gradient",
        "device",
    ),
    *(*CURVATURE, "curvature_cos_semantic", "curvature_cos_positional", *HEADS),
    *OF_EVERY_RUN,
]
# No parameter may have the name of a column.
RESERVED = (
    *(*FAMILY_RUN, *DIAGNOSTICS, *GROWTHS, "is_global", "is_tie", "stable", "t"),
    *("past_replica_symmetry", "branch_below", "branch_above", "transition", "partial", "gap"),
    *("loss_gap", "runs", "not_converged", "probability", "low", "high", "best_ridge"),
    *("points", "strays", "scan", "changes", "reason", "statuses", "overlap", "overlaps", "rate"),
    *("cosine", "is_winner", "at_end", "beats_end", "t_best", "t_end", "t_leave", "t_found"),
    *("is_hard", "is_exact", "blind_error", "alpha_weak", "alpha_perfect", LABEL),
)
