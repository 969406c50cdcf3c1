"""`deploy`: manifests that score on a schedule."""

from pathlib import Path

from propensity.api.results import Deployed
from propensity.deploy.argo import check_image, write_manifests
from propensity.deploy.jobs import deployable_products, monitoring_job, scoring_jobs, secret_variables
from propensity.store.layout import Layout


def deploy(root: Path, wanted: tuple[str, ...], image: str, out: Path, together: bool, monitor: bool) -> Deployed:
    layout = Layout(root)
    check_image(image)
    names, notes = deployable_products(layout, wanted)
    # A job that names no product also covers those that are added later.
    named = names if wanted else []
    jobs = scoring_jobs(layout.company.deploy, names, named, together)
    if monitor:
        jobs.append(monitoring_job(layout.company.deploy, named))
    variables = secret_variables(layout)
    files = []
    for job in jobs:
        files += write_manifests(job, image, layout.company, variables, out)
    return Deployed(files, variables, notes)
