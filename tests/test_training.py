import copy
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
import torch
from scipy import sparse

from comes_nb.learners import training
from comes_nb.learners.mlp import MLP
from comes_nb.learners.settings import Settings
from comes_nb.learners.training import DivergenceError, epoch_batches, predict_logits, train
from comes_nb.losses import ComesHL, ComesRL
from comes_nb.methods.fitting import fit_method

rng = np.random.default_rng(0)
WORDS = sparse.random(90, 300, 0.03, format="csr", dtype=np.float32, random_state=rng)
TAGS = rng.integers(2, size=(90, 4))
LOSS = ComesHL([0.2, 0.3, 0.25, 0.4], correction="none")


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW"])
@pytest.mark.parametrize(("hidden", "size"), [((), 32), ((7,), 32), ((7, 5), 6)])
@pytest.mark.parametrize("X", [WORDS, WORDS[:, :150].toarray()], ids=["sparse", "dense"])
def test_the_loop_equals_a_plain_one(name, hidden, size, X):
    # Batches of six use a sixth of the columns, so rows of the weight fall many steps behind.
    settings = Settings(
        epochs=3, batch_size=size, optimizer=name.lower(), lr=0.02, weight_decay=0.01
    )
    ours = MLP(X.shape[1], hidden, 4)
    plain, dense = copy.deepcopy(ours), torch.tensor(sparse.csr_matrix(X).toarray())
    train(ours, LOSS, X, TAGS, settings, loss_scale=4, device="cpu")

    extra = {"momentum": 0.9} if name == "SGD" else {}
    optimizer = getattr(torch.optim, name)(plain.parameters(), lr=0.02, weight_decay=0.01, **extra)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 3)
    for epoch in range(3):
        for rows in epoch_batches(90, size, 0, epoch):
            optimizer.zero_grad()
            (4 * LOSS(plain(dense[rows]), torch.tensor(TAGS[rows]))).backward()
            optimizer.step()
        schedule.step()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict(), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("method", ["bce", "ccmn", "gdf", "ctl", "mlcl", "comes-hl", "comes-rl"])
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_sparse_z_scores_equal_dense_ones(method, optimizer):
    counts = sparse.hstack([WORDS[:, :60], np.full((90, 1), 3.0), np.zeros((90, 1))]).tocsr()
    settings = {"epochs": 3, "batch_size": 32, "hidden": (7,), "scaling": "z-score"}
    settings |= {"optimizer": optimizer, "lr": 0.01, "weight_decay": 0.1}
    kept, filled = (
        fit_method(method, X, TAGS, priors=[0.2, 0.3, 0.25, 0.4], settings=settings, device="cpu")
        for X in (counts, counts.toarray())
    )
    assert sparse.issparse(kept.scaler.transform(counts))
    np.testing.assert_allclose(kept.history, filled.history, rtol=1e-4)
    np.testing.assert_allclose(kept.scores(counts), filled.scores(counts.toarray()), atol=1e-3)


def test_a_centre_also_works_through_autograd():  # as on a GPU
    X, centre = rng.normal(size=(90, 5)), rng.normal(size=5)
    shifted, plain = MLP(5, [6], 4), MLP(5, [6], 4)
    shifted.subtract(centre)
    settings = Settings(epochs=3, batch_size=32, lr=0.1, weight_decay=0.1)
    train(shifted, LOSS, X, TAGS, settings, centre=centre)
    train(plain, LOSS, X - centre, TAGS, settings)
    np.testing.assert_allclose(
        predict_logits(shifted, X), predict_logits(plain, X - centre), atol=1e-5
    )
    with pytest.raises(ValueError, match="only the built-in MLP"):
        train(torch.nn.Linear(5, 4), LOSS, X, TAGS, settings, centre=centre)


@pytest.mark.parametrize("frozen", ["weight", "bias"])
def test_frozen_weights_stay_frozen_on_sparse_input(frozen):
    network = MLP(300, [5], 4)
    getattr(network.layers[0], frozen).requires_grad_(False)
    before = copy.deepcopy(network.state_dict())
    train(network, LOSS, WORDS, TAGS, Settings(epochs=2), device="cpu")
    same = [name for name, value in network.state_dict().items() if value.equal(before[name])]
    assert same == [f"layers.0.{frozen}"]


def test_any_network_takes_sparse_batches():
    on_sparse = torch.nn.Linear(300, 4)
    on_dense = copy.deepcopy(on_sparse)
    for network, X in [(on_sparse, WORDS), (on_dense, WORDS.toarray())]:
        train(network, LOSS, X, TAGS, Settings(epochs=2, lr=0.1))
    np.testing.assert_allclose(
        predict_logits(on_sparse, WORDS), predict_logits(on_dense, WORDS), atol=1e-5
    )


def test_mostly_zero_dense_input_takes_the_sparse_path():
    network, seen = MLP(300, [5], 4), set()
    network.register_forward_pre_hook(lambda _, inputs: seen.add(type(inputs[0]).__name__))
    train(network, LOSS, WORDS.toarray(), TAGS, Settings(epochs=1), device="cpu")
    assert seen == {"SparseBatch"}


def test_seeded_without_touching_global_state():
    def state():
        numpy_state = np.random.get_state()  # noqa: NPY002
        return (
            torch.get_rng_state().tolist(),
            numpy_state[1].tolist(),
            numpy_state[2],
            random.getstate(),
        )

    def fit(seed):
        network = MLP(300, [8], 4, dropout=0.5)
        train(network, LOSS, WORDS, TAGS, Settings(epochs=2, batch_size=16), seed=seed)
        return predict_logits(network, WORDS)

    before, first = state(), fit(1)
    assert state() == before
    torch.rand(3)
    assert (fit(1) == first).all() and (fit(2) != first).any()


def fit_with_dropout(seed, own=False, loss=LOSS):
    network = MLP(300, [8], 4, dropout=0.5)
    network.sparse_dropout = 0.3
    if own:  # a user's network, which draws from the global generator
        network = torch.nn.Sequential(MLP(300, [], 8), torch.nn.Dropout(), MLP(8, [], 4))
    train(network, loss, WORDS, TAGS, Settings(epochs=8, batch_size=8), seed=seed, device="cpu")
    return predict_logits(network, WORDS)


@pytest.mark.parametrize("own", [False, True])
def test_fits_in_threads_equal_fits_in_turn(own):
    in_turn = [fit_with_dropout(seed, own) for seed in range(3)]
    before = torch.get_rng_state()
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(
            list(pool.map(fit_with_dropout, range(3), [own] * 3)), in_turn
        )
    assert torch.get_rng_state().equal(before) and not torch.backends.cudnn.deterministic


def test_another_threads_draws_do_not_reach_a_fit():
    def disturbed(logits, labels):
        other = threading.Thread(target=torch.rand, args=(3,))
        other.start()
        other.join()
        return LOSS(logits, labels)

    quiet = fit_with_dropout(0, loss=lambda logits, labels: LOSS(logits, labels))
    np.testing.assert_array_equal(fit_with_dropout(0, loss=disturbed), quiet)


def test_denormals_are_flushed_during_training_only():
    tiny, seen = torch.tensor(1e-30), set()

    def loss(logits, labels):
        seen.add((tiny * 1e-10).item())
        return LOSS(logits, labels)

    train(MLP(300, [], 4), loss, WORDS, TAGS, Settings(epochs=1), device="cpu")
    assert seen == {0} and tiny * 1e-10 > 0


@pytest.mark.parametrize("name", ["SGD", "Adam"])
def test_channels_last_weights_are_updated_as_torch_optim_does(name):
    ours = torch.nn.Conv2d(3, 4, 2).to(memory_format=torch.channels_last)
    plain, pictures = copy.deepcopy(ours), torch.tensor(rng.normal(size=(5, 3, 4, 4))).float()
    extra = {"momentum": 0.9} if name == "SGD" else {}
    reference = getattr(torch.optim, name)(plain.parameters(), 0.1, weight_decay=1e-4, **extra)
    optimizer = training.Optimizer([ours], Settings(optimizer=name.lower()))
    for _ in range(3):
        reference.zero_grad()
        for network in (ours, plain):
            network(pictures).square().mean().backward()
        with optimizer.epoch(0.1):
            optimizer.step()
        reference.step()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())


def test_an_apple_gpu_gets_no_double_precision(monkeypatch):
    def to(tensor, device=None, dtype=None, *_):  # what MPS does, on the CPU
        if (dtype or tensor.dtype) == torch.float64:
            raise TypeError("the MPS framework doesn't support float64")
        return tensor.type(dtype or tensor.dtype)

    apple, own = torch.device("mps"), torch.nn.Linear(1, 1).double()
    monkeypatch.setattr(torch.Tensor, "to", to)
    with pytest.raises(TypeError, match="float64"):
        own.to(apple)
    assert training._placed(own, apple).weight.dtype == torch.float32
    for loss in ComesHL([0.3, 0.4]), ComesRL([0.3, 0.4]):  # in a user's own loop
        assert loss.to(apple)(torch.zeros(2, 2), torch.eye(2)).dtype == torch.float32
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(ValueError, match="no Apple GPU"):
        training.choose_device("mps")


def test_the_bar_of_a_run_that_stops_early_ends_full(capsys):
    train(MLP(300, [], 4), LOSS, WORDS, TAGS, progress=True, after_epoch=lambda network: True)
    assert "1/1 " in capsys.readouterr().err


def test_the_bar_tells_of_compiling(capsys):
    kernel = numba.njit(lambda: 1)

    def loss(logits, labels):
        return kernel() * LOSS(logits, labels)

    for first_use in (True, False):
        train(MLP(300, [], 4), loss, WORDS, TAGS, Settings(epochs=2), progress=True)
        assert ("compiling" in capsys.readouterr().err) == first_use


def test_divergence_names_the_remedy():
    with pytest.raises(DivergenceError, match="Lower the learning rate"):
        train(MLP(300, [8], 4), LOSS, WORDS, TAGS, Settings(epochs=30, lr=1e12))


@pytest.mark.parametrize("progress", [True, False])
def test_progress_bar(capsys, progress):
    train(MLP(300, [], 4), LOSS, WORDS, TAGS, Settings(epochs=2), progress=progress)
    assert ("2/2" in capsys.readouterr().err) == progress


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("X", [WORDS, WORDS.toarray() + 1], ids=["sparse", "dense"])
def test_gpu_agrees_with_cpu(X):
    networks = {device: MLP(300, [8], 4) for device in ("cpu", "cuda")}
    for device, network in networks.items():
        train(network, LOSS, X, TAGS, Settings(epochs=2), device=device)
    np.testing.assert_allclose(*(predict_logits(n, X) for n in networks.values()), atol=1e-3)
