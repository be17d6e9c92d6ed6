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
    from segue.bundle import KIND, BundlePolicy
    from segue.bundle.folder import MANIFEST, REFLEX, read_bundle, write_with_reflex
    from segue.learn.reflex.distillation import distil
    from segue.tasks import make_task

    files = [file for path in traces for file in _traces_in(path)]
    world = make_task(task) if task else None
    with options.open(policy) as loaded:
        if world:
            check_fit(world, loaded)
        bundle = loaded.bundle if isinstance(loaded, BundlePolicy) else None
        taken = out.is_file() or any(out.glob("*"))
        own = (out / MANIFEST).exists() and read_bundle(out, KIND).fingerprint
        if bundle and taken and own != bundle.fingerprint:
            raise ConfigError(f"{out} holds something other than {policy}. Choose another --out.")
        if own and not bundle:
            raise ConfigError(f"{out} is a bundle. Name it as the policy, or choose another --out.")
        check_writable(out / REFLEX)
        work = work or Path(f"{out.resolve()}.work")
        reflex = distil(loaded, work, task=world, traces=files, settings=settings)
    if bundle:
        write_with_reflex(bundle, reflex.encode(), out)
    else:
        reflex.save(out / REFLEX)
    source = out if bundle else f"{policy} --reflex {out}"
    bound = ", ".join(f"{each:.3g}" for each in reflex.bound)
    print(f"Wrote {out}, from {reflex.info['examples']} labels. Largest corrections: {bound}")
    print(
        f"Next: segue run {source} --strategy {'rtc' if loaded.spec.inpaints else 'blend'}+reflex"
    )


def _traces_in(path: Path) -> list[Path]:
    if not (files := sorted(path.rglob("*.mcap")) if path.is_dir() else [path]):
        raise ConfigError(f"The folder {path} holds no .mcap trace.")
    return files
