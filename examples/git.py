"""Status, log, diff and commit for one git repository: python examples/git.py --repository ."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from mcpkit import Context, Field, Within, main, settings, tool


@settings(prefix="GIT_MCP_")
@dataclass
class Config:
    """Attributes:
    repository: The folder of the working tree.
    """

    repository: Path


InRepository = Annotated[Path, Within(Config, "repository"), "A file or folder in the repository."]
Ref = Annotated[str, "A commit, branch or range, such as main..HEAD."]


def git(ctx: Context, config: Config, *words: str | Path) -> str:
    return ctx.run(["git", "--literal-pathspecs", *words], cwd=config.repository).stdout


@tool(read_only=True)
def status(ctx: Context, config: Config) -> str:
    """Show the branch, and the files that have changed."""
    return git(ctx, config, "status", "--short", "--branch")


@tool(read_only=True)
def log(ctx: Context, config: Config, ref: Ref = "HEAD", path: InRepository = Path()) -> str:
    """Show the latest 50 commits."""
    # After --end-of-options, git takes no word for an option, whatever it begins with.
    return git(ctx, config, "log", "--oneline", "-50", "--end-of-options", ref, "--", path)


@tool(read_only=True)
def diff(ctx: Context, config: Config, ref: Ref = "HEAD", path: InRepository = Path()) -> str:
    """Show how the working tree differs from a commit."""
    return git(ctx, config, "diff", "--no-ext-diff", "--end-of-options", ref, "--", path)


@tool(confirm='Commit {path} as "{message}"?')
def commit(
    ctx: Context,
    config: Config,
    message: Annotated[str, Field("What has changed, and why.", min_length=1)],
    path: InRepository = Path(),
) -> str:
    """Commit all changes to a file, or below a folder."""
    git(ctx, config, "add", "--", path)
    return git(ctx, config, "commit", f"--message={message}", "--", path)


if __name__ == "__main__":
    main()
