"""`segue distil`: a slow policy into its reflex."""

from pathlib import Path
from typing import Annotated

from segue.cli.options import Flat, PolicyOptions, Source
from segue.core.errors import ConfigError
from segue.core.files import check_writable
from segue.learn.reflex.settings import Distilling


def main(
    policy: Source,
    /,
    out: Path,
    traces: tuple[Path, ...] = (),
    task: str | None = None,
    work: Path | None = None,
    settings: Annotated[Distilling, Flat] = Distilling(),
    options: Annotated[PolicyOptions, Flat] = PolicyOptions(),
) -> None:
    """Make a reflex, which corrects a slow policy on every tick. Run it again to resume.

    Args:
        policy: A bundle folder, a shipped policy, package.module:factory, lerobot:… or a URL.
        out: A folder. For a bundle it gets the bundle with the reflex, and may be its own folder.
        traces: Recorded runs of this policy, or folders of them.
        task: A simulated task to play, such as demo.
        work: The folder for labels and checkpoints. By default, OUT.work.
    """
    from segue.bench.rollout import check_fit
    from segue.bundle import BundlePolicy
    from segue.bundle.folder import MANIFEST, REFLEX, write_with_reflex
    from segue.learn.reflex.distillation import distil
    from segue.learn.reflex.traces import find_traces
    from segue.loading import bundle_folder
    from segue.tasks import make_task

    files, work = find_traces(traces), work or Path(f"{out.resolve()}.work")
    world = make_task(task) if task else None
    with options.open(policy) as loaded:
        if world:
            check_fit(world, loaded)
        bundle = loaded.bundle if isinstance(loaded, BundlePolicy) else None
        fingerprint = bundle.fingerprint if bundle else None
        _check_out(out, policy, fingerprint)
        inside = work.resolve().is_relative_to(out.resolve())
        if bundle and inside and not (out / MANIFEST).exists():
            raise ConfigError(f"{out} is to be a new bundle. Choose a --work outside it.")
        check_writable(out / REFLEX)
        reflex = distil(loaded, work, task=world, traces=files, settings=settings)
    _check_out(out, policy, fingerprint)  # an export may have landed there meanwhile
    if bundle:
        write_with_reflex(bundle, reflex.encode(), out)
    else:
        reflex.save(out / REFLEX)
    folder = out if bundle_folder(str(out)) == out else f"./{out}"  # a shipped name would win
    source = folder if bundle else f"{policy} --reflex {out}"
    bound = ", ".join(f"{each:.3g}" for each in reflex.bound)
    print(f"Wrote {out}, from {reflex.info['examples']} labels. Largest corrections: {bound}")
    print(
        f"Next: segue run {source} --strategy {'rtc' if loaded.spec.inpaints else 'blend'}+reflex"
    )


def _check_out(out: Path, policy: str, fingerprint: str | None) -> None:
    """`fingerprint` is that of the policy's bundle, if it is one."""
    from segue.bundle import KIND
    from segue.bundle.folder import MANIFEST, read_bundle

    taken = out.is_file() or any(out.glob("*"))
    own = (out / MANIFEST).exists() and read_bundle(out, KIND).fingerprint
    if fingerprint and taken and own != fingerprint:
        raise ConfigError(f"{out} holds something other than {policy}. Choose another --out.")
    if own and not fingerprint:
        raise ConfigError(
            f"{out} is a bundle. Name it as the policy, without --isolate, or choose another --out."
        )
