"""The losses in other people's training loops: any batch size, any targets, any wrapper."""

import copy
import shutil
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from torch import nn

import comes_nb as cn
from comes_nb import _targets, losses
from comes_nb.losses import ComesHL, ComesRL, TagLikelihood
from comes_nb.methods.fitting import fit_method

pytestmark = pytest.mark.filterwarnings("ignore:Batches of")

PRIORS = [0.1, 0.2, 0.3, 0.4]
GENERATOR = torch.Generator().manual_seed(0)
X = torch.randn(1024, 4, generator=GENERATOR)
TRUTH = torch.distributions.Normal(0, 1).icdf(1 - torch.tensor(PRIORS)) < X
TAGS = (TRUTH | (torch.rand(1024, 4, generator=GENERATOR) < 0.3)).float()
LOGITS = torch.randn(1024, 4, generator=GENERATOR)
GAPS = torch.rand(1024, 4, generator=GENERATOR) < 0.2
MEMORISED = 8 * (2 * TAGS - 1)
BETA = 5.0  # above Eq. 13 at any of these logits, so that flooding acts

PER_BATCH = {"HL": lambda tags: ComesHL(PRIORS), "RL": lambda tags: ComesRL(PRIORS)}
ANY_SIZE = {
    "HL.for_data": lambda tags: ComesHL.for_data(tags, PRIORS),
    "RL.for_data": lambda tags: ComesRL.for_data(tags, PRIORS, beta=BETA),
    "likelihood": lambda tags: TagLikelihood([0.3, 0.3, 0, 0], [0, 0.1, 0.1, 0]),
}
EVERY = PER_BATCH | ANY_SIZE
TRACKING = ["HL.for_data", "RL.for_data"]


def value_and_gradient(loss, logits, tags):
    logits = logits.clone().requires_grad_()
    value = loss(logits, tags)
    return value.detach(), torch.autograd.grad(value, logits)[0]


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("logits", [LOGITS, MEMORISED], ids=["random", "memorised"])
@pytest.mark.parametrize(
    "kind, options",
    [(ComesHL, {}), (ComesHL, {"correction": "relu"}), (ComesRL, {}), (ComesRL, {"beta": BETA})],
)
def test_for_data_on_the_whole_set_is_the_papers_loss(kind, options, logits, gaps):
    tags = TAGS.masked_fill(GAPS & gaps, torch.nan)
    loss = kind.for_data(tags, PRIORS, **options)
    loss(logits, tags)  # learns the signs
    expected = value_and_gradient(kind(PRIORS, **options), logits, tags)
    torch.testing.assert_close(value_and_gradient(loss, logits, tags), expected)


class Memoriser(nn.Module):
    """Starts out sure of every tag, where the corrected terms are negative."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.cat([torch.zeros(4, 4), 8 * torch.eye(4)]))

    def forward(self, rows):
        return torch.cat([X[rows], 2 * TAGS[rows] - 1], dim=1) @ self.weight


def trained(network, loss, pieces=1, rank=0, processes=1):
    """Return the weights after eight steps, each on 256 rows."""
    optimizer = torch.optim.SGD(network.parameters(), lr=2.0)
    for batch in torch.arange(1024).repeat(2).split(256):
        optimizer.zero_grad()
        for rows in batch[rank::processes].chunk(pieces):
            (loss(network(rows), TAGS[rows]) / pieces).backward()
        optimizer.step()
    return next(network.parameters()).detach()


@pytest.mark.parametrize("name", ANY_SIZE)
def test_accumulated_pieces_of_eight_train_as_one_batch(name):
    loss = ANY_SIZE[name](TAGS)
    whole = trained(Memoriser(), loss)
    torch.testing.assert_close(trained(Memoriser(), ANY_SIZE[name](TAGS), pieces=32), whole)
    assert name not in TRACKING or (loss.slopes < 0).any(), "no sign was ever turned"


def test_pieces_of_the_papers_loss_do_not():
    whole, pieces = (trained(Memoriser(), ComesHL(PRIORS), count) for count in (1, 32))
    assert (whole - pieces).abs().max() > 0.1


WORKER = """
import runpy, sys, torch
from datetime import timedelta
from torch import distributed
test, rank, folder = runpy.run_path(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
store = distributed.FileStore(folder + "/store", 2)
distributed.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=timedelta(minutes=3))
found = {}
for name, make in test["ANY_SIZE"].items():
    network = torch.nn.parallel.DistributedDataParallel(test["Memoriser"]())
    loss = make(test["TAGS"])
    found[name] = test["trained"](network, loss, 4, rank, 2), loss.state_dict()
torch.save(found, f"{folder}/{rank}.pt")
distributed.destroy_process_group()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_train_as_one_batch(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    commands = [[sys.executable, "-c", WORKER, __file__, rank, tmp_path] for rank in "01"]
    workers = [subprocess.Popen(command) for command in commands]
    try:
        assert [worker.wait(timeout=300) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    for name, make in ANY_SIZE.items():
        loss = make(TAGS)
        expected = trained(Memoriser(), loss), loss.state_dict()
        for rank in "01":
            torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt")[name], expected)


@pytest.mark.parametrize("name", TRACKING)
def test_training_resumes_from_a_state_dict(name):
    loss, resumed, fresh = (ANY_SIZE[name](TAGS) for _ in range(3))
    loss(MEMORISED[:300], TAGS[:300])
    loss(MEMORISED[:100], TAGS[:100])  # stops in the middle of a block
    resumed.load_state_dict(loss.state_dict())
    values = [each(LOGITS[:200], TAGS[:200]) for each in (loss, resumed, fresh)]
    assert values[0] == values[1] != values[2]
    torch.testing.assert_close(resumed.state_dict(), loss.state_dict())


@pytest.mark.parametrize("mode", ["eval", "no_grad", "inference_mode"])
@pytest.mark.parametrize("kind, unbiased", [(ComesHL, {"correction": "none"}), (ComesRL, {})])
def test_evaluation_is_unbiased_and_changes_nothing(kind, unbiased, mode):
    loss = kind.for_data(TAGS, PRIORS, **({"beta": BETA} if kind is ComesRL else {}))
    loss(MEMORISED, TAGS)
    before = copy.deepcopy(loss.state_dict())
    loss.train(mode != "eval")
    with getattr(torch, mode, torch.enable_grad)():
        pieces = [loss(MEMORISED[rows], TAGS[rows]) for rows in torch.arange(1024).split(64)]
    torch.testing.assert_close(loss.state_dict(), before, atol=0, rtol=0)
    expected = kind(PRIORS, **unbiased)(MEMORISED, TAGS)
    torch.testing.assert_close(torch.stack(pieces).mean(), expected)


@pytest.mark.parametrize("name", EVERY)
def test_training_may_follow_a_first_pass_in_inference_mode(name):
    loss = EVERY[name](TAGS)
    with torch.inference_mode():
        loss(LOGITS.double(), TAGS)
    assert value_and_gradient(loss, LOGITS.double(), TAGS)[1].any()


@pytest.mark.parametrize("name", TRACKING)
def test_one_overflow_does_not_spoil_the_state(name):
    loss = ANY_SIZE[name](TAGS)
    loss(torch.full_like(LOGITS, torch.nan), TAGS)
    loss(MEMORISED, TAGS)
    assert (loss.slopes < 0).all()


@pytest.mark.parametrize("name", EVERY)
def test_bfloat16_autocast(name):
    network = Memoriser()
    rows, gradients = torch.arange(256), []
    for is_mixed in False, True:
        with torch.autocast("cpu", torch.bfloat16, enabled=is_mixed):
            logits = network(rows) / 8
            value = EVERY[name](TAGS)(logits, TAGS[rows])
        assert value.dtype == torch.float32 and is_mixed == (logits.dtype == torch.bfloat16)
        gradients.append(torch.autograd.grad(value, network.weight)[0])
    assert (gradients[1] - gradients[0]).norm() < 0.02 * gradients[0].norm()


def assert_compiles(name, backend):
    torch.compiler.reset()
    tags = TAGS.masked_fill(GAPS, -100)
    eager, own = EVERY[name](tags), EVERY[name](tags)
    compiled = torch.compile(own, backend=backend, fullgraph=True)
    for rows in torch.arange(1024).split(128)[:4]:
        given = MEMORISED[rows] / 2, tags[rows]
        expected = value_and_gradient(eager, *given)
        torch.testing.assert_close(value_and_gradient(compiled, *given), expected)
    torch.testing.assert_close(own.state_dict(), eager.state_dict())
    with pytest.raises(RuntimeError, match="between 0 and 1"):
        value_and_gradient(compiled, LOGITS[:128], 2 * TAGS[:128])


@pytest.mark.parametrize("name", EVERY)
def test_compiles_to_one_graph(name):
    assert_compiles(name, "aot_eager")


@pytest.mark.skipif(not shutil.which("g++"), reason="the default backend needs a C++ compiler")
def test_compiles_with_the_default_backend():
    assert_compiles("HL.for_data", "inductor")


@pytest.mark.parametrize("mark", [torch.nan, -100])
@pytest.mark.parametrize("name", EVERY)
def test_an_unknown_cell_has_no_effect(name, mark):
    tags = TAGS.masked_fill(GAPS, mark)
    tags = tags if mark != -100 else tags.long()
    value, gradient = value_and_gradient(EVERY[name](tags), LOGITS, tags)
    assert not gradient[GAPS].any() and gradient[~GAPS].any()
    torch.testing.assert_close(EVERY[name](tags)(LOGITS + 5 * GAPS, tags), value)


@pytest.mark.parametrize("name", [*PER_BATCH, *TRACKING])
def test_unknown_rows_are_as_good_as_absent(name):
    tags = torch.cat([TAGS[:700], torch.full((324, 4), torch.nan)])
    expected = EVERY[name](TAGS[:700])(LOGITS[:700], TAGS[:700])
    torch.testing.assert_close(EVERY[name](tags)(LOGITS, tags), expected)


@pytest.mark.parametrize("name", EVERY)
def test_a_batch_with_nothing_known_gives_no_gradient(name):
    value, gradient = value_and_gradient(EVERY[name](TAGS), LOGITS[:3], torch.full((3, 4), -100))
    assert value.isfinite() and not gradient.any()


def test_pairs_with_unknown_cells_agree_in_blocks_and_at_once():
    known = (~GAPS).float()
    weights = (1 - TAGS) * known / 1024
    in_blocks = value_and_gradient(
        lambda g, _: losses.pairwise_risk(g, weights, known=known), LOGITS, None
    )
    at_once = value_and_gradient(
        lambda g, _: losses._pairs_at_once(g, weights, losses._sigmoid, known), LOGITS, None
    )
    torch.testing.assert_close(in_blocks, at_once)


@pytest.mark.parametrize("name", ANY_SIZE)
def test_soft_targets_are_expectations(name):
    smoothed = 0.9 * TAGS + 0.1 * (1 - TAGS)
    found, if_kept, if_flipped = (
        value_and_gradient(ANY_SIZE[name](smoothed), LOGITS, tags)
        for tags in (smoothed, TAGS, 1 - TAGS)
    )
    expected = [0.9 * kept + 0.1 * flipped for kept, flipped in zip(if_kept, if_flipped)]  # noqa: B905
    torch.testing.assert_close(list(found), expected)
    assert found[1].any()


@pytest.mark.parametrize("name", PER_BATCH)
def test_soft_targets_are_refused_where_the_loss_is_not_linear(name):
    with pytest.raises(ValueError, match="for_data"):
        PER_BATCH[name](TAGS)(LOGITS, 0.9 * TAGS + 0.05)


@pytest.mark.parametrize("wrong", [-1, 2, 255, torch.inf])
@pytest.mark.parametrize("name", EVERY)
def test_a_target_out_of_range_is_an_error_in_any_batch(name, wrong):
    loss, tags = EVERY[name](TAGS), TAGS.clone()
    loss(LOGITS, tags)
    tags[5, 2] = wrong
    with pytest.raises(ValueError, match="between 0 and 1"):
        loss(LOGITS, tags)


@pytest.mark.parametrize("name", ["HL", "HL.for_data", "likelihood"])
def test_no_value_is_read_back_from_a_gpu_after_the_first_batch(name, monkeypatch):
    """Tensors on the meta device have no values, so reading one fails."""
    loss = EVERY[name](TAGS)
    loss(LOGITS.clone().requires_grad_(), TAGS)
    monkeypatch.setattr(torch.Tensor, "is_cuda", property(lambda tensor: tensor.is_meta))
    assert value_and_gradient(loss, LOGITS.to("meta"), TAGS.to("meta"))[1].is_meta
    with pytest.raises(RuntimeError):
        _targets.read_targets(TAGS, LOGITS.to("meta"), allow_soft=True, is_first=True)


@pytest.mark.parametrize(
    "form", [np.asarray, sparse.coo_matrix, pd.DataFrame, np.ndarray.tolist, lambda a: a > 0]
)
def test_for_data_takes_any_matrix(form, monkeypatch):
    expected = ComesHL.for_data(TAGS, PRIORS)(LOGITS, TAGS)
    monkeypatch.setattr(losses, "_ROWS_AT_ONCE", 300)
    assert ComesHL.for_data(form(TAGS.numpy()), PRIORS)(LOGITS, TAGS) == expected


def test_small_batches_are_reported_once_and_at_the_callers_line():
    loss = ComesHL(PRIORS)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(3):
            value_and_gradient(loss, LOGITS[:8], TAGS[:8])
    (warning,) = caught
    assert warning.category is cn.ComesWarning and "for_data" in str(warning.message)
    assert warning.filename == __file__


def test_no_warning_for_a_short_last_batch_or_for_evaluation():
    loss = ComesHL(PRIORS)
    with warnings.catch_warnings(action="error"):
        loss(LOGITS[:8], TAGS[:8])
        value_and_gradient(loss, LOGITS[:256], TAGS[:256])
        value_and_gradient(loss, LOGITS[:3], TAGS[:3])
        value_and_gradient(ComesHL(PRIORS, "none"), LOGITS[:8], TAGS[:8])


@pytest.mark.parametrize("size", [1, 30, 1000])
def test_the_likelihood_of_exact_tags_has_the_gradient_of_bce(size):
    _, expected = value_and_gradient(nn.BCEWithLogitsLoss(), size * LOGITS, TAGS)
    _, found = value_and_gradient(TagLikelihood(), size * LOGITS, TAGS)
    torch.testing.assert_close(found, expected, atol=1e-9, rtol=1e-3)


def test_the_likelihood_is_least_at_the_true_probability():
    tagged = 0.3 * 0.8 + 0.9 * 0.2  # of a label that is true a fifth of the time
    at_truth = torch.tensor([[0.2]], dtype=torch.float64).logit()
    _, gradient = value_and_gradient(TagLikelihood(0.3, 0.1), at_truth, [[tagged]])
    assert gradient.abs() < 1e-7


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: TagLikelihood(0.6, 0.4), "less than 1"),
        (lambda: TagLikelihood(float("nan")), "0 or more"),
        (lambda: TagLikelihood([0.1, 0.2], [0.1] * 3), "per label"),
        (lambda: TagLikelihood([0.1, 0.2])(LOGITS, TAGS), "2 rates"),
        (lambda: TagLikelihood()(LOGITS, TAGS[:, :1]), "same shape"),
        (lambda: ComesHL.for_data(TAGS[:, :2], PRIORS), "one column per prior"),
        (lambda: ComesHL.for_data(TAGS[:0], PRIORS), "no rows"),
        (lambda: ComesRL.for_data(torch.ones(5, 4), PRIORS), "no label is ruled out"),
        (lambda: ComesRL.for_data(2 * TAGS - 1, PRIORS), "between 0 and 1"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("supervision", ["candidate", "single-positive"])
def test_the_classifier_learns_from_small_batches(supervision):
    tags = TAGS.numpy() if supervision == "candidate" else (TRUTH & ~GAPS).numpy()
    shared = {"supervision": supervision, "priors": PRIORS, "batch_size": 8, "epochs": 4}

    def f1(**options):
        model = cn.ComesClassifier("comes-hl", random_state=0, options=options, **shared)
        return cn.metrics.micro_f1(TRUTH.numpy(), model.fit(X.numpy(), tags).predict(X.numpy()))

    assert f1() > max(0.8, f1(for_data=False) + 0.05)


def test_the_papers_protocols_keep_the_loss_of_each_batch(monkeypatch):
    monkeypatch.delattr(ComesHL, "for_data")
    settings = {"batch_size": 8, "epochs": 1}
    with warnings.catch_warnings(action="error"):
        fitted = fit_method("comes-hl", X.numpy(), TAGS.numpy(), priors=PRIORS, settings=settings)
    assert len(fitted.history) == 1


@pytest.mark.filterwarnings("ignore::comes_nb.notes.ComesWarning")
@pytest.mark.parametrize("supervision", ["candidate", "noisy", "single-positive"])
def test_any_estimate_of_the_noise_makes_a_loss(supervision):
    tags = TAGS[:300].clone()
    tags[:, 0], tags[:, 1] = 0, 1  # a label that is never tagged, and one that always is
    noise = cn.estimate_noise(X[:300].numpy(), tags.numpy(), supervision=supervision)
    likelihood = TagLikelihood(noise.false_tag_rate, noise.miss_rate)
    for loss in likelihood, ComesHL.for_data(tags, noise.priors):
        value, gradient = value_and_gradient(loss, LOGITS[:300], tags)
        assert value.isfinite() and gradient.isfinite().all() and gradient.any()
