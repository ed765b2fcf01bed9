"""Building exported C into a program that reads its inputs from stdin, and comparing that with eager."""

import re
import shutil
import subprocess

import numpy as np
import pytest

import tinygrad_nu as tn
from tests.compiler.graphs import assert_close
from tinygrad_nu.support.pytrees import tree_leaves

STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
SANITIZED = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def tool(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def run(*command, folder, given=b""):
    done = subprocess.run(command, cwd=folder, input=given, capture_output=True, timeout=600)
    assert done.returncode == 0 and not done.stderr, done.stderr.decode()[:3000]
    return done.stdout


def write_main(folder, inputs, outputs):
    """Each array has an allocation of exactly its size, and the workspace starts full of NaN."""
    sizes, count = [x.nbytes for x in (*inputs, *outputs)], len(inputs)
    (folder / "main.c").write_text(f"""
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        #include "net.h"
        typedef char size_is_right[sizeof(net_workspace) == NET_WORKSPACE_BYTES ? 1 : -1];
        int main(void) {{
          size_t sizes[] = {{{", ".join(map(str, sizes))}}};
          void *p[{len(sizes)}], *workspace = memset(malloc(NET_WORKSPACE_BYTES), 255, NET_WORKSPACE_BYTES);
          for (int n = 0; n < {len(sizes)}; n++) p[n] = memset(malloc(sizes[n]), 255, sizes[n]);
          for (int n = 0; n < {count}; n++) if (fread(p[n], 1, sizes[n], stdin) != sizes[n]) exit(2);
          putchar(net({"".join(f"p[{n}], " for n in range(len(sizes)))}workspace));
          for (int n = {count}; n < {len(sizes)}; n++) fwrite(p[n], 1, sizes[n], stdout);
          for (int n = 0; n < {len(sizes)}; n++) free(p[n]);
          free(workspace);
        }}\n""")


class Built:
    """`f`, exported on the examples and built without a warning."""

    def __init__(self, folder, f, examples, compiler=("gcc", "-O1"), runner=()):
        tn.export(f, folder / "net.c", *examples)
        self.folder, self.f, self.command = folder, f, (*runner, "./main")
        self.likes = [y.numpy() for y in tree_leaves(f(*map(tn.Value, examples)))]
        write_main(folder, examples, self.likes)
        run(tool(compiler[0]), *compiler[1:], *STRICT, "net.c", "main.c", "-lm", "-o", "main", folder=folder)

    def __call__(self, *arrays):
        """The code that is returned, and the outputs."""
        data = run(*self.command, folder=self.folder, given=b"".join(x.tobytes() for x in arrays))
        starts = np.cumsum([1, *(y.nbytes for y in self.likes)])
        return data[0], [
            np.frombuffer(data, y.dtype, y.size, n).reshape(y.shape) for y, n in zip(self.likes, starts)
        ]

    def agrees_on(self, *arrays):
        expected, (code, got) = self.f(*map(tn.Value, arrays)), self(*arrays)
        names = list(expected) if isinstance(expected, dict) else range(len(got))
        assert code == 0
        for name, ours, eager in zip(names, got, tree_leaves(expected), strict=True):
            assert_close(tn.Value(ours), eager, str(name))


def refused_op(f, examples, folder):
    try:
        tn.export(f, folder / "tried.c", *examples)
    except ValueError as error:
        return re.search(r"(\w+) cannot be exported", str(error))[1]
    return None
