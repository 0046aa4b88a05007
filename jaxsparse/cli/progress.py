"""The progress bar."""

import contextlib
from collections.abc import Callable, Iterator

from jaxsparse import stopping


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[int, int | None], None]]:
    """Give a `progress` callback that draws on standard error, and clear the bar afterwards."""
    from rich import progress
    from rich.console import Console

    class Pace(progress.ProgressColumn):
        def render(self, task: progress.Task) -> str:
            words = [f"{int(task.completed):,} labels"]
            if task.speed:
                words.append(f"{task.speed / 1e6:,.1f} M/s")
            if task.time_remaining:
                minutes, seconds = divmod(int(task.time_remaining), 60)
                words.append(f"{minutes}:{seconds:02} left")
            return "  ".join(words)

    bar = progress.Progress(
        progress.BarColumn(bar_width=24),
        progress.TaskProgressColumn(),
        Pace(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )

    def report(done: int, total: int | None) -> None:
        if not bar.tasks:  # labels that a checkpoint had read must not count towards the rate
            bar.add_task("", completed=done, total=total)
        bar.update(bar.task_ids[0], completed=done)

    with stopping.on_stop(bar.stop), bar:  # which hides the cursor
        yield report
