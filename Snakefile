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

from attnphase.study.workflow import console, profiles, rules as study_rules

STUDY = study_rules.load(config, workflow)
OUT = STUDY.folder
BEGAN = time.time()


rule all:
    default_target: True
    input:
        f"{OUT}/report.html",
    localrule: True


include: "rules/cells.smk"
include: "rules/gather.smk"


if STUDY.unfetched:

    include: "rules/vocabulary.smk"


onstart:
    STUDY.save_config()
    console.start(STUDY, logger, workflow)


onsuccess:
    console.finish(STUDY, logger, BEGAN)
