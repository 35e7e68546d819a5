# The cells of the histogram task. A job that is cut short goes on from its checkpoints.

HISTOGRAM = STUDY.rule("histogram")


if STUDY.config["device"] == "cpu":

    rule histogram:
        """Train a small transformer to count, then unfreeze it."""
        output:
            update(HISTOGRAM.outputs),
        log:
            HISTOGRAM.log,
        conda:
            HISTOGRAM.environment
        threads: STUDY.config["threads"]
        resources:
            mem_mb=HISTOGRAM.mem_mb,
            runtime=HISTOGRAM.runtime,
        params:
            launch=STUDY.launch,
            cells=HISTOGRAM.cells,
        shell:
            "{params.launch:q} cells histogram cpu {params.cells:q} > {log:q} 2>&1"

else:

    rule histogram_gpu:
        """The same on a card. It gets what a profile sets for training_gpu."""
        output:
            update(HISTOGRAM.outputs),
        log:
            HISTOGRAM.log,
        conda:
            "../envs/cuda.yaml"
        threads: STUDY.config["threads"]
        resources:
            gpu=1,
            mem_mb=HISTOGRAM.mem_mb,
            runtime=HISTOGRAM.runtime,
        params:
            launch=STUDY.launch,
            cells=HISTOGRAM.cells,
        shell:
            "{params.launch:q} cells histogram cuda {params.cells:q} > {log:q} 2>&1"

    invocation.apply_profile(workflow, rules.histogram_gpu.rule, "training_gpu")
