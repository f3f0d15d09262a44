"""On a CUDA GPU, every method and both kinds of fine-tuning agree with the CPU."""

import pickle

import numpy as np
import pytest
import torch
from scipy import sparse
from test_text import TAGS, make_encoder, texts

import comes_nb as cn
from comes_nb.data.digits import digit_pictures
from comes_nb.losses import ComesHL, ComesRL, TagLikelihood
from comes_nb.methods.registry import METHODS
from comes_nb.metrics import average_precision

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU"),
    pytest.mark.filterwarnings("ignore::comes_nb.notes.ComesWarning"),
]
PRIORS = [0.25] * 10


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("COMES_NB_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


def fit_on(device, X, tags, method="auto", **parameters):
    """Fit a model, and check that the GPU was left alone unless it was asked for."""
    before = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
    model = cn.ComesClassifier(method, device=device, random_state=0, **parameters).fit(X, tags)
    used_gpu = torch.cuda.memory_stats().get("allocation.all.allocated", 0) > before
    assert device == "cuda" or not used_gpu
    return model, used_gpu


def assert_travels(model, X):
    """A model trained on the GPU predicts the same on a CPU, from its file and from its pickle."""
    expected = model.predict_proba(X)
    copies = [pickle.loads(pickle.dumps(model))]
    if model.method != "mlml":  # it keeps its training rows, which a model file refuses
        model.save("model")
        copies.append(cn.load_model("model"))
    for copy in copies:
        np.testing.assert_allclose(
            copy.set_params(device="cpu").predict_proba(X), expected, atol=0.01
        )


LOSSES = {
    "ComesHL": lambda tags: ComesHL(PRIORS),
    "ComesRL": lambda tags: ComesRL(PRIORS),
    "ComesHL.for_data": lambda tags: ComesHL.for_data(tags, PRIORS),
    "ComesRL.for_data": lambda tags: ComesRL.for_data(tags, PRIORS, beta=20),
    "TagLikelihood": lambda tags: TagLikelihood(0.3, 0.1),
}


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_and_its_gradient_agree_with_the_cpu(name):
    generator = torch.Generator().manual_seed(0)
    scores = 3 * torch.randn(256, 10, generator=generator)
    tags = (torch.rand(256, 10, generator=generator) < 0.5).float()
    found = {}
    for device in "cpu", "cuda":
        logits = scores.detach().to(device).requires_grad_()
        value = LOSSES[name](tags).to(device)(logits, tags.to(device))
        value.backward()
        found[device] = value.detach().cpu(), logits.grad.cpu()
    assert found["cpu"][1].abs().max() > 0
    torch.testing.assert_close(found["cuda"], found["cpu"], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", LOSSES)
def test_a_training_step_does_not_wait_for_the_gpu(name):
    tags = (torch.rand(256, 10, generator=torch.Generator().manual_seed(0)) < 0.5).float()
    loss = LOSSES[name](tags).cuda()
    tags = tags.cuda()
    logits = torch.zeros_like(tags, requires_grad=True)
    loss(logits, tags).backward()  # the first call may look at the targets
    torch.cuda.set_sync_debug_mode("error")
    try:
        with pytest.raises(RuntimeError, match="synchroniz"):
            tags.sum().item()
        loss(logits, tags).backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix], ids=["dense", "sparse"])
@pytest.mark.parametrize("method", METHODS)
def test_a_method_ranks_as_well_as_on_the_cpu(method, layout):
    data = cn.load("digits").take(np.arange(600))
    X = layout(data.X)
    supervision = METHODS[method].supervisions[0]
    given = {"supervision": supervision, "priors": PRIORS, "epochs": 5}
    on_cpu, _ = fit_on("cpu", X, data.labels, method, **given)
    on_gpu, _ = fit_on("cuda", X, data.labels, method, **given)
    expected = average_precision(data.truth, on_cpu.decision_function(X))
    found = average_precision(data.truth, on_gpu.decision_function(X))
    assert found == pytest.approx(expected, abs=0.03)  # dropout draws other numbers on a GPU
    assert_travels(on_gpu, X)


@pytest.mark.parametrize("method", ["auto", "bce", "comes-hl", "comes-rl"])
@pytest.mark.parametrize("finetune", [False, True], ids=["frozen", "fine-tuned"])
@pytest.mark.parametrize("kind", ["images", "texts"])
def test_a_pretrained_network_trains_repeatably_on_the_gpu(kind, finetune, method, tmp_path):
    if kind == "images":
        digits = digit_pictures()
        X, tags, network = digits.X[:200], digits.labels[:200], {"backbone": "tiny"}
    else:
        X = [f"{text} " * 4 for text in texts()]  # long enough for the fused attention kernels
        tags, network = TAGS, {"embed": str(make_encoder(tmp_path / "encoder", seed=0))}
    given = network | {"finetune": finetune, "epochs": 2}
    first, used_gpu = fit_on("cuda", X, tags, method, **given)
    second, _ = fit_on("cuda", X, tags, method, **given)
    assert used_gpu
    np.testing.assert_allclose(first.predict_proba(X), second.predict_proba(X), atol=1e-5)
    assert_travels(first, X)
    fit_on("cpu", X, tags, method, **given)
