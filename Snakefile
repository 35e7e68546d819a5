# Cells of theory, training and baseline are gathered into tables, figures and a report.

import sys
import time
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")

# In a checkout, the package beside this file is the one to use.
SOURCE = Path(str(workflow.current_basedir)) / "scripts"
if SOURCE.is_dir():
    sys.path.insert(0, str(SOURCE))

from attnphase.study import console, rules as study_rules

STUDY = study_rules.load(config, workflow)
OUT = STUDY.folder
BEGAN = time.time()


localrules:
    all,
    table,
    figures,
    report,


rule all:
    default_target: True
    input:
        f"{OUT}/report.html",


# One rule for each kind of cell: theory, training, baseline, threshold, boundary, limit, picture.
# A cell's path holds its settings and a hash of its code, so a cell that exists is never stale.
for cells in STUDY.cell_rules():

    rule:
        name:
            cells.name
        output:
            # A batch keeps the cells that it has, and computes the others.
            [update(path) if cells.batched else path for path in cells.outputs],
        log:
            cells.log,
        wildcard_constraints:
            **cells.constraints,
        priority: cells.priority
        conda:
            STUDY.env(cells.cuda)
        threads: cells.threads
        resources:
            **({"gpu": 1} if cells.cuda else {}),
            mem_mb=cells.mem_mb,
            runtime=cells.runtime,
        params:
            command=cells.command,
        shell:
            "{params.command:q} > {log:q} 2>&1"


rule table:
    input:
        plan=STUDY.table_plan_file,
        sources=STUDY.table_sources,
    output:
        f"{OUT}/{{table}}",
    log:
        f"{OUT}/logs/{{table}}.log",
    wildcard_constraints:
        table=STUDY.table_names,
    conda:
        STUDY.env()
    threads: 1
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        command=STUDY.command,
    shell:
        "{params.command:q} gather table {input.plan:q} {output:q} > {log:q} 2>&1"


rule figures:
    input:
        plan=STUDY.plans["figures"],
        tables=STUDY.tables(),
    output:
        captions=f"{OUT}/figures/captions.json",
        figures=STUDY.figures(),
    log:
        f"{OUT}/logs/figures.log",
    conda:
        STUDY.env()
    threads: 1
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        command=STUDY.command,
    shell:
        "{params.command:q} gather figures {input.plan:q} {output.captions:q} > {log:q} 2>&1"


rule report:
    input:
        plan=STUDY.plans["report"],
        tables=STUDY.tables(),
        captions=f"{OUT}/figures/captions.json",
        figures=STUDY.figures(),
    output:
        page=f"{OUT}/report.html",
        summary=f"{OUT}/summary.txt",
        config=f"{OUT}/config.yaml",
    log:
        f"{OUT}/logs/report.log",
    conda:
        STUDY.env()
    threads: 1
    resources:
        mem_mb=2000,
        runtime=10,
    params:
        command=STUDY.command,
    shell:
        "{params.command:q} gather report {input.plan:q} {output.page:q} > {log:q} 2>&1"


onstart:
    STUDY.save_config()
    console.start(STUDY, logger, workflow.output_settings)


onsuccess:
    console.finish(STUDY, logger, BEGAN)
