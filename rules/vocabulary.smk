# Cells are named by the content of their table, so their jobs are planned after this checkpoint.


checkpoint vocabulary:
    """Fetch a Hugging Face model's input embeddings here: compute nodes are often offline."""
    output:
        STUDY.fetched_table,
    log:
        "results/logs/vocabulary/{model}.log",
    localrule: True
    threads: 1
    resources:
        mem_mb=4000,
        runtime=30,
    params:
        launch=(sys.executable, STUDY.launch[1]),
    shell:
        "{params.launch:q} fetch {wildcards.model:q} {output:q} > {log:q} 2>&1"


STUDY.wait_for = lambda model: checkpoints.vocabulary.get(model=model)
