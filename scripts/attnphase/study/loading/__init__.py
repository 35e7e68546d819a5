"""Loading a study's model, and refusing what is wrong with it before any job.

An experiment's `loader` is a module here, with the functions `load` and `check`.
"""

from importlib import import_module

from attnphase.pinned import SETTINGS
from attnphase.study import limits
from attnphase.study.catalog.experiments import experiment_of
from attnphase.study.config.schema import Config
from attnphase.study.loading import versions


def loaded(config: Config) -> Config:
    """With its description, every field of its model in `parameters`, and its starts in `init`."""
    limits.check_combinations(config)
    if not (loader := experiment_of(config).loader):
        return config
    limits.check_torch(config.replaced(device="cpu"))
    with SETTINGS:  # another thread may load the same file
        versions.unload(config)
        config = import_module(f"{__name__}.{loader}").load(config)
        if config["test_parameters"]:
            import_module(f"{__name__}.shifts").check(config)
        return versions.probed(config)
