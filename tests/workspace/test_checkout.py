import subprocess

import anyio
import pytest

from agentsmesh.workspace.store import FILE, Content

FILES = {"a.txt": "one\n", "src/b.txt": "two\n"}


def files_in(checkout):
    found = (path for path in checkout.tree.rglob("*") if not path.is_dir())
    return {str(path.relative_to(checkout.tree)): (path.read_text(), path.stat().st_mode & 0o100) for path in found}


@pytest.mark.parametrize("moves_on", [False, True])
@pytest.mark.parametrize(
    "command",
    [
        "true",
        "printf ONE 1<> a.txt",  # the same size, the same inode and most likely the same second
        "chmod +x a.txt",
        "rm -r src; echo x > src",
        "mv src other; ln -s other src",
        "mkdir c.txt; echo x > c.txt/in",
    ],
)
async def test_a_checkout_that_is_lent_again_holds_nothing_of_the_last_command(repo, open_bench, command, moves_on):
    repo.commit(FILES)
    bench, base = await open_bench()
    edits = {"src/b.txt": None, "c.txt": Content(FILE, b"new\n")} if moves_on else {}
    wanted = {"a.txt": "one\n", "c.txt": "new\n"} if moves_on else FILES
    async with bench.checkout(base) as first:
        assert await first.touched() == []
        subprocess.run(command, shell=True, cwd=first.tree, check=True)
    async with bench.checkout(await bench.store.edit(base, edits)) as second:
        assert second is first and files_in(second) == {path: (text, 0) for path, text in wanted.items()}


async def test_an_edit_in_the_second_of_the_checkout_stays_in_sight_after_that_second(repo, open_bench):
    repo.commit(FILES)
    bench, base = await open_bench()
    async with bench.checkout(base) as checkout:
        with (checkout.tree / "a.txt").open("r+") as file:
            file.write("ONE")
        await anyio.sleep(1.1)
        assert [await checkout.touched() for _ in range(2)] == [["a.txt"]] * 2
