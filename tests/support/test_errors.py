"""A mistake is reported with the module, the user's line, the user's shapes and the sizes that clash."""

import traceback

import numpy as np
import pytest

import tinygrad_nu as tn
from tinygrad_nu import Value, nn
from tinygrad_nu.nn import functional


def ones(*shape):
    return Value(np.ones(shape, np.float32), requires_grad=True)


def library_frames(error):
    return [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]


class Model(nn.Module):
    def __init__(self):
        self.blocks = [nn.TransformerBlock(8, 2, 256) for _ in range(2)]
        self.blocks[1].feed_forward.down = nn.Linear(128, 64)

    def forward(self, x):
        return self.blocks[1](self.blocks[0](x))


@pytest.mark.parametrize("run", [lambda f: f, tn.no_grad(), lambda f: tn.jit(f, backend="numpy")])
def test_a_mistake_deep_in_a_model(run):
    with pytest.raises(ValueError) as caught:
        run(Model())(np.ones((2, 32, 8)))
    line = Model.forward.__code__.co_firstlineno + 1
    assert str(caught.value) == (
        f"blocks.1.feed_forward.down (test_errors.py:{line}): x (2, 32, 256) @ weight (128, 64): 256 != 128"
    )


def test_the_traceback_of_a_mistake_in_a_model_has_only_the_users_frames():
    with pytest.raises(ValueError) as caught:
        Model()(ones(2, 8))
    frames = traceback.extract_tb(caught.value.__traceback__)
    assert [frame.name for frame in frames[1:]] == ["forward"] and not library_frames(caught.value)
    assert (ones(1) * 2).scope is None


def test_any_other_error_keeps_its_traceback():
    with pytest.raises(ZeroDivisionError) as caught:
        nn.Sequential(lambda x: 1 / 0)(ones(1))
    assert library_frames(caught.value)


def test_operands_go_by_the_names_that_the_user_gave():
    class Raw(nn.Module):
        def __init__(self):
            self.table = nn.Parameter(np.ones((4, 5)))

        def forward(self, x):
            return x.named("tokens") @ self.table

    with pytest.raises(ValueError, match=r"^Raw \(.*\): tokens \(2, 3\) @ table \(4, 5\): 3 != 4$"):
        Raw()(ones(2, 3))


MISTAKES = [
    (lambda: ones(2, 3) + ones(4), ValueError, "a (2, 3) + b (4,): 3 != 4, so these shapes do not broadcast"),
    (lambda: ones(2, 3, 4) @ ones(5, 4, 2), ValueError, "a (2, 3, 4) @ b (5, 4, 2): 2 != 5"),
    (lambda: ones(2, 3) @ 2, ValueError, "multiply by a scalar with *"),
    (lambda: ones(2, 3).reshape(4, 2), ValueError, "reshape(x (2, 3))"),
    (lambda: ones(2, 3).sum(2), ValueError, "sum(x (2, 3)): axis 2"),
    (lambda: ones(2, 3).sum(dim=1), TypeError, "not dim="),
    (lambda: ones(2, 3)[5], IndexError, "index 5 is out of bounds for axis 0 with size 2"),
    (lambda: ones(2, 3)[: 3 / 2], TypeError, "not 1.5"),
    (lambda: ones(2, 3)[ones(2)], IndexError, "integer"),
    (lambda: ones(2, 3).at[0].set(ones(4)), ValueError, "update (4,)): the subscript selects shape (3,)"),
    (lambda: Value([1, 2]).at[0].set(1.5), TypeError, "float64 does not fit into int64"),
    (lambda: tn.concatenate([ones(2, 3), ones(2, 4)]), ValueError, "parts (2, 3), parts (2, 4)"),
    (lambda: tn.stack([]), ValueError, "nothing to stack"),
    (lambda: tn.split(ones(5), 2), ValueError, "split(x (5,)): the 5 of axis 0 is not 2 equal parts"),
    (lambda: tn.split(ones(4), 2, axis=1), ValueError, "no axis 1"),
    (lambda: tn.pad(ones(2), [(1, 1), (1, 1)]), ValueError, "pad(x (2,))"),
    (lambda: tn.pad(ones(2), 1, constant_values=(1, 2)), ValueError, "is one number"),
    (lambda: tn.broadcast_to(ones(2, 3), (3, 3)), ValueError, "(2, 3) does not broadcast to (3, 3)"),
    (lambda: tn.einsum("ij,jk->ik", ones(2, 3), ones(4, 5)), ValueError, "(2, 3), (4, 5)): j is 3 != 4"),
    (lambda: tn.einsum("ijk", ones(2, 3)), ValueError, "ijk names 3 axes, but its operand has 2"),
    (lambda: tn.layernorm(ones(2, 3), ones(4)), ValueError, "weight (4,), bias ()): 3 != 4"),
    (lambda: tn.masked_softmax(ones(2), [1.0, 0.0]), TypeError, "the mask must be boolean, not float64"),
    (lambda: tn.masked_softmax(ones(2), [True] * 3), ValueError, "mask (3,)): 2 != 3"),
    (lambda: tn.gather(ones(3, 2), [-1]), IndexError, "index -1 is outside [0, 3)"),
    (lambda: tn.im2col(ones(1, 1, 2), 3), ValueError, "spans (3,), which is longer than its input (2,)"),
    (lambda: tn.add(ones(2)), TypeError, "needs a tensor for b"),
    (lambda: Value([[1, 2], [3]]), ValueError, "inhomogeneous"),
    (lambda: Value(2, requires_grad=True), TypeError, "write 2.0 for 2"),
    (lambda: bool(ones(2)), ValueError, "shape (2,) is not true or false"),
    (lambda: len(ones()), TypeError, "no length"),
    (lambda: ones(2).item(), ValueError, "shape (2,) is not one number"),
    (lambda: ones(2).backward(), ValueError, "this output has shape (2,)"),
    (lambda: ones(2).backward(np.ones(3)), ValueError, "an upstream gradient of shape (3,)"),
    (lambda: ones(1).detach().backward(), RuntimeError, "no graph"),
    (lambda: tn.gradients(ones(), ones()), TypeError, "as a list"),
    (lambda: tn.gradients(ones(), [Value(1.0)]), ValueError, "requires_grad=True"),
    (lambda: nn.Linear(0, 2), ValueError, "in_features must be a whole number above 0"),
    (lambda: nn.Linear(2, 2)(1.0), ValueError, "x () must be (..., in)"),
    (lambda: nn.Embedding(3, 2)([1, 3]), IndexError, "index 3 is outside [0, 3)"),
    (lambda: nn.Embedding(3, 2)([1.0]), TypeError, "must be an integer, not float64"),
    (lambda: nn.Conv1d(2, 5, 3)(ones(4, 3, 9)), ValueError, "(5, 2, 3) is (out, in, *kernel): 3 != 2"),
    (lambda: nn.Conv2d(2, 5, 3)(ones(2, 9)), ValueError, "(channels, height, width), not (2, 9)"),
    (lambda: nn.Conv1d(2, 5, 3, 2, "same")(ones(2, 9)), ValueError, "needs a stride of 1"),
    (lambda: nn.ConvTranspose1d(2, 5, 3)(ones(3, 9)), ValueError, "(in, out, *kernel): 3 != 2"),
    (lambda: nn.ConvTranspose1d(2, 5, 3, 2, 0, 2)(ones(2, 9)), ValueError, "output_padding (2,)"),
    (lambda: functional.conv1d(ones(2, 5), ones(3, 2, 2), ones(4)), ValueError, "bias (4,) must be (3,)"),
    (lambda: nn.MaxPool1d(3)(ones(4, 2, 2)), ValueError, "x (4, 2, 2): the kernel spans (3,)"),
    (lambda: nn.MaxPool1d(2, padding=2)(ones(2, 4)), ValueError, "more than half"),
    (lambda: nn.LayerNorm(8)(ones(2, 7)), ValueError, "x (2, 7) must end in the normalised shape (8,)"),
    (lambda: nn.BatchNorm1d(3)(ones(4, 2)), ValueError, "x (4, 2) must be (N, C) or (N, C, L), with C = 3"),
    (lambda: nn.BatchNorm1d(3)(ones(1, 3)), ValueError, "a larger batch"),
    (lambda: nn.Dropout(1.5), ValueError, "[0, 1], not 1.5"),
    (lambda: nn.GRU(3, 2)(ones(4, 2, 5)), ValueError, "x (4, 2, 5) must be (T, N, 3)"),
    (lambda: nn.GRU(3, 2)(ones(4, 2, 3), ones(2, 2)), ValueError, "h (2, 2) must be (1, 2, 2)"),
    (lambda: nn.LSTM(3, 2)(ones(4, 3), ones(1, 2)), ValueError, "the pair (h, c)"),
    (lambda: nn.RNN(3, 2)(ones(0, 3)), ValueError, "at least one step"),
    (lambda: nn.SelfAttention(8, 3), ValueError, "d_model=8 must divide by heads=3"),
    (lambda: nn.SelfAttention(8, 2)(ones(3, 7)), ValueError, "x (3, 7) must be a sequence (..., T, 8)"),
    (lambda: nn.SelfAttention(8, 2, True)(ones(3, 8), np.ones((3, 3))), TypeError, "must be boolean"),
    (lambda: nn.SelfAttention(8, 2)(ones(2, 3, 8), ones(2, 4, 4) > 0), ValueError, "mask (2, 4, 4)"),
    (lambda: functional.attention(ones(3, 4), ones(5, 3), ones(5, 2)), ValueError, "one width: 4 != 3"),
    (lambda: functional.attention(ones(3, 4), ones(5, 4), ones(6, 2)), ValueError, "one length: 5 != 6"),
    (lambda: nn.PositionalEmbedding(2, 4)(ones(3, 4)), ValueError, "within seq_len=2"),
    (lambda: functional.cross_entropy(ones(4, 3), [0, 1, 2]), ValueError, "must be ids (4,)"),
    (lambda: functional.cross_entropy(ones(1, 3), [3]), IndexError, "class id 3 is outside [0, 3)"),
    (lambda: functional.cross_entropy(ones(1, 3), [-1]), IndexError, "class id -1 is outside [0, 3)"),
    (lambda: functional.mse_loss(ones(2, 1), ones(2)), ValueError, "(2, 1) and the target (2,)"),
    (lambda: functional.mse_loss(ones(2), ones(2), "avg"), ValueError, "not 'avg'"),
]


@pytest.mark.parametrize(("call", "kind", "words"), MISTAKES, ids=[words for _, _, words in MISTAKES])
def test_a_mistake_names_its_line_and_cause_in_a_short_traceback(call, kind, words):
    with pytest.raises(kind) as caught:
        call()
    assert f"test_errors.py:{call.__code__.co_firstlineno}" in str(caught.value)
    assert words in str(caught.value)
    assert len(library_frames(caught.value)) <= 4


def test_a_name_from_pytorch_leads_to_ours():
    with pytest.raises(AttributeError, match=r"'cat': use tn\.concatenate"):
        tn.cat([[1.0], [2.0]])


def test_a_missing_method_says_what_to_write():
    x = tn.Value([1.0, 2.0])
    with pytest.raises(AttributeError, match=r"tn\.topk\(x"):
        x.topk(1)
    with pytest.raises(AttributeError, match=r"no max.*set\(tn.maximum"):
        x.at[0].max(3.0)
