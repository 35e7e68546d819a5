# One rule for each kind of cell. A cell's path holds its settings and the revision of its code, so
# a cell that exists is never stale. With update(), a job keeps those and computes the others.

THEORY = STUDY.rule("theory")
TRAINING = STUDY.rule("training")
BASELINE = STUDY.rule("baseline")
THRESHOLD = STUDY.rule("threshold")
BOUNDARY = STUDY.rule("boundary")
STABILITY = STUDY.rule("stability")
LIMIT = STUDY.rule("limit")
CURVE = STUDY.rule("curve")
PICTURE = STUDY.rule("picture")
SEARCH = 10  # the long searches go first, so that no core waits for one at the end


rule theory:
    """One branch of state evolution at one point."""
    output:
        update(THEORY.outputs),
    log:
        THEORY.log,
    conda:
        THEORY.environment
    threads: 1
    resources:
        mem_mb=THEORY.mem_mb,
        runtime=THEORY.runtime,
    params:
        launch=STUDY.launch,
        cells=THEORY.cells,
    shell:
        "{params.launch:q} cells theory cpu {params.cells:q} > {log:q} 2>&1"


if STUDY.config["device"] == "cpu":

    rule training:
        """Train a student at finite d."""
        output:
            update(TRAINING.outputs),
        log:
            TRAINING.log,
        conda:
            TRAINING.environment
        threads: STUDY.config["threads"]
        resources:
            mem_mb=TRAINING.mem_mb,
            runtime=TRAINING.runtime,
        params:
            launch=STUDY.launch,
            cells=TRAINING.cells,
        shell:
            "{params.launch:q} cells training cpu {params.cells:q} > {log:q} 2>&1"

else:

    rule training_gpu:
        """The same on a card. Profiles send this rule to the GPU partition."""
        output:
            update(TRAINING.outputs),
        log:
            TRAINING.log,
        conda:
            "../envs/cuda.yaml"
        threads: STUDY.config["threads"]
        resources:
            gpu=1,
            mem_mb=TRAINING.mem_mb,
            runtime=TRAINING.runtime,
        params:
            launch=STUDY.launch,
            cells=TRAINING.cells,
        shell:
            "{params.launch:q} cells training cuda {params.cells:q} > {log:q} 2>&1"

    invocation.apply_profile(workflow, rules.training_gpu.rule, "training_gpu")


rule baseline:
    """Fit the linear baseline on the same sentences."""
    output:
        update(BASELINE.outputs),
    log:
        BASELINE.log,
    conda:
        BASELINE.environment
    threads: 1
    resources:
        mem_mb=BASELINE.mem_mb,
        runtime=BASELINE.runtime,
    params:
        launch=STUDY.launch,
        cells=BASELINE.cells,
    shell:
        "{params.launch:q} cells baseline cpu {params.cells:q} > {log:q} 2>&1"


rule threshold:
    """Locate α_c and α_l in theory."""
    output:
        update(THRESHOLD.outputs),
    log:
        THRESHOLD.log,
    priority: SEARCH
    conda:
        THRESHOLD.environment
    threads: 1
    resources:
        mem_mb=THRESHOLD.mem_mb,
        runtime=THRESHOLD.runtime,
    params:
        launch=STUDY.launch,
        cells=THRESHOLD.cells,
    shell:
        "{params.launch:q} cells threshold cpu {params.cells:q} > {log:q} 2>&1"


rule boundary:
    """Locate the semantic onset and the positional end."""
    output:
        update(BOUNDARY.outputs),
    log:
        BOUNDARY.log,
    priority: SEARCH
    conda:
        BOUNDARY.environment
    threads: 1
    resources:
        mem_mb=BOUNDARY.mem_mb,
        runtime=BOUNDARY.runtime,
    params:
        launch=STUDY.launch,
        cells=BOUNDARY.cells,
    shell:
        "{params.launch:q} cells boundary cpu {params.cells:q} > {log:q} 2>&1"


rule stability:
    """Locate where the semantic branch turns from a saddle into a minimum."""
    output:
        update(STABILITY.outputs),
    log:
        STABILITY.log,
    priority: SEARCH
    conda:
        STABILITY.environment
    threads: 1
    resources:
        mem_mb=STABILITY.mem_mb,
        runtime=STABILITY.runtime,
    params:
        launch=STUDY.launch,
        cells=STABILITY.cells,
    shell:
        "{params.launch:q} cells stability cpu {params.cells:q} > {log:q} 2>&1"


rule limit:
    """Locate the ω past which attention never beats the baseline."""
    output:
        update(LIMIT.outputs),
    log:
        LIMIT.log,
    priority: SEARCH
    conda:
        LIMIT.environment
    threads: 1
    resources:
        mem_mb=LIMIT.mem_mb,
        runtime=LIMIT.runtime,
    params:
        launch=STUDY.launch,
        cells=LIMIT.cells,
    shell:
        "{params.launch:q} cells limit cpu {params.cells:q} > {log:q} 2>&1"


rule curve:
    """Trace all branches along α, for the figures' lines."""
    output:
        update(CURVE.outputs),
    log:
        CURVE.log,
    priority: SEARCH
    conda:
        CURVE.environment
    threads: 1
    resources:
        mem_mb=CURVE.mem_mb,
        runtime=CURVE.runtime,
    params:
        launch=STUDY.launch,
        cells=CURVE.cells,
    shell:
        "{params.launch:q} cells curve cpu {params.cells:q} > {log:q} 2>&1"


rule picture:
    """Train both minima, with the risk between them and their attention."""
    output:
        update(PICTURE.outputs),
    log:
        PICTURE.log,
    priority: SEARCH
    conda:
        PICTURE.environment
    threads: 1
    resources:
        mem_mb=PICTURE.mem_mb,
        runtime=PICTURE.runtime,
    params:
        launch=STUDY.launch,
        cells=PICTURE.cells,
    shell:
        "{params.launch:q} cells picture cpu {params.cells:q} > {log:q} 2>&1"
