# Tables, figures and the report. Each job follows a plan: a file that holds all it needs to know.


rule table:
    """One table, from cells or from other tables."""
    input:
        plan=STUDY.table_plan,
        sources=STUDY.table_sources,
    output:
        f"{OUT}/{{table}}",
    log:
        f"{OUT}/logs/{{table}}.log",
    wildcard_constraints:
        table=STUDY.table_names,
    localrule: True
    conda:
        "../envs/torch.yaml" if STUDY.config["test_parameters"] else "../envs/cpu.yaml"
    threads: 1
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        launch=STUDY.launch,
    shell:
        "{params.launch:q} gather table {input.plan:q} {output:q} > {log:q} 2>&1"


rule figures:
    """All figures. The earlier captions say which files the workflow drew, and may remove."""
    input:
        plan=STUDY.figures_plan,
        tables=STUDY.drawn_tables(),
    output:
        captions=update(f"{OUT}/figures/captions.json"),
        figures=STUDY.figures(),
    log:
        f"{OUT}/logs/figures.log",
    localrule: True
    conda:
        "../envs/cpu.yaml"
    threads: 1
    resources:
        mem_mb=2000,
        runtime=30,
    params:
        launch=STUDY.launch,
    shell:
        "{params.launch:q} gather figures {input.plan:q} {output.captions:q} > {log:q} 2>&1"


rule figure:
    """Any other figure that the study's tables allow, when it is asked for as a target."""
    input:
        plan=STUDY.figure_plan,
        tables=STUDY.figure_tables,
    output:
        png=f"{OUT}/figures/{{figure}}.png",
        pdf=f"{OUT}/figures/{{figure}}.pdf",
        csv=f"{OUT}/figures/{{figure}}.csv",
    log:
        f"{OUT}/logs/figure/{{figure}}.log",
    wildcard_constraints:
        figure=STUDY.other_figures,
    localrule: True
    conda:
        "../envs/cpu.yaml"
    threads: 1
    resources:
        mem_mb=2000,
        runtime=10,
    params:
        launch=STUDY.launch,
    shell:
        "{params.launch:q} gather figure {input.plan:q} {output.png:q} > {log:q} 2>&1"


rule report:
    """One page that opens offline, the closing summary, and the resolved config."""
    input:
        plan=STUDY.report_plan,
        tables=STUDY.tables(),
        captions=f"{OUT}/figures/captions.json",
        figures=STUDY.figures(),
    output:
        page=f"{OUT}/report.html",
        summary=f"{OUT}/summary.txt",
        config=update(f"{OUT}/config.yaml"),
    log:
        f"{OUT}/logs/report.log",
    localrule: True
    conda:
        "../envs/cpu.yaml"
    threads: 1
    resources:
        mem_mb=2000,
        runtime=10,
    params:
        launch=STUDY.launch,
    shell:
        "{params.launch:q} gather report {input.plan:q} {output.page:q} > {log:q} 2>&1"


# By the rule's own output, which has the prefix of a module.
STUDY.located = Path(rules.report.output.page).parent
