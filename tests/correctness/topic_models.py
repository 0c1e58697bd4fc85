"""What the correctness suite needs to know of topic models."""

import itertools
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpyro.infer import MCMC, NUTS
from scipy import special

import polyax as px
from polyax.data.digest import digest
from polyax.data.formula import Design
from polyax.distributions.logistic_normal import contrast_basis
from polyax.inference.blocks.labels import Allocation, Counts
from polyax.inference.blocks.logits import CentredNormal
from polyax.inference.blocks.topics import TopicState
from polyax.inference.blocks.word_lists import labelling
from polyax.inference.line import from_tokens
from polyax.inference.topics import collapsed, ctm, hdp, lda, sparse, sparse_hdp
from tests.correctness.joint import Joint
from tests.standard_errors import mean_and_error

# With these chunks one document is empty, one is long, one straddles two lanes, and all is padded.
LENGTHS, NUM_WORDS = np.array([3, 0, 11, 4, 1, 5]), 4
COVARIATES = pd.DataFrame({"x": [0.3, -1, 2, 0.5, 4, 1], "g": [*"abbaab"]})
_BY_NUTS = {}
TINY = px.inference.Gibbs(chunks=px.inference.Chunks(lanes=3, steps=2, documents=4))


def _topic_joint(model, method, in_turn, to_state, from_state, statistics):
    # Giving each token a word of its own shows where the production layout puts it.
    owners = np.repeat(np.arange(len(LENGTHS)), LENGTHS)
    corpus = px.data.Corpus(np.eye(len(LENGTHS))[owners].T, metadata=COVARIATES)
    places, prior = method.prepare(model, corpus, TINY)
    own = model.arguments(px.data.Corpus(np.ones((len(LENGTHS), NUM_WORDS)), metadata=COVARIATES))
    given = {name: own[name] for name in ("seeds", "design") if name in own}
    assert places.long is not None
    size = model.size

    def advance(key, sites):
        keys = jax.random.split(key, 4)
        cells = jnp.repeat(
            jnp.arange(sites["counts"].size),
            sites["counts"].ravel().astype(int),
            total_repeat_length=len(owners),
        )
        words = cells % NUM_WORDS
        weights = sites["doc_topic"][owners] * sites["topic_word"].T[words]
        labels = jax.random.categorical(keys[0], jnp.log(weights)).astype(jnp.int32)

        def place(values, padding, grid):
            return jnp.append(values, padding).astype(jnp.int32)[grid.words]

        def count(rows, length):
            return jnp.zeros((length, size), jnp.int32).at[rows, labels].add(1)

        short, long = (
            grid._replace(words=place(words, NUM_WORDS, grid))
            for grid in (places.short, places.long)
        )
        tokens = replace(places, short=short, long=long, num_words=NUM_WORDS)
        allocation = Allocation(
            place(labels, 0, places.short), count(owners, len(LENGTHS)), count(words, NUM_WORDS)
        )
        topics = TopicState(sites["topic_word"].T, sites["word_concentration"])

        state, sampler = to_state(allocation, topics, sites), method.sampler
        if in_turn in (sparse.METHOD, sparse_hdp.METHOD):
            tokens = from_tokens(jnp.asarray(owners), words, (len(LENGTHS), NUM_WORDS), size)
            alpha, sampler = getattr(state, "lda", state).doc_concentration, in_turn.sampler
            own = sparse.State(labelling(labels, tokens), alpha, topics.concentration)
            state = state._replace(lda=own) if isinstance(state, hdp.State) else own
        elif in_turn:
            blocked = type(state)(Counts(*allocation[1:]), *state[1:])
            state, sampler = collapsed.State(labels, words, blocked), in_turn.sampler
            tokens = collapsed.Data(jnp.asarray(owners), words, tokens, "exact")

        def sweep(index, state):
            return sampler.sweep(jax.random.fold_in(keys[1], index), state, tokens, prior, index)

        # Sweep 5 learns the concentrations and the others hold them. Either kind may come last.
        stop = 6 + jax.random.bernoulli(keys[3])
        state = jax.lax.fori_loop(4, stop, sweep, state)
        drawn = sampler.snapshot(keys[2], state, tokens, prior)
        state = getattr(state, "blocked", state)
        inner = getattr(state, "lda", state)
        order = jnp.argsort(state.places) if isinstance(state, hdp.State) else slice(None)
        return from_state(state) | {
            "topic_word": drawn["topic_word"].T[order],
            "doc_topic": drawn["doc_topic"][:, order],
            "word_concentration": inner.word_concentration
            if isinstance(inner, sparse.State)
            else inner.topics.concentration,
        }

    def all_statistics(sites):
        theta, phi, beta = sites["doc_topic"], sites["topic_word"], sites["word_concentration"]
        return statistics(sites) | {
            "theta": theta,
            "theta squared": theta**2,
            "phi": phi,
            "phi squared": (phi**2).sum(axis=1),
            "log beta": jnp.log(beta),
            "beta by phi": jnp.log(beta).mean() * (phi**2).sum(),
            "fit to the data": (sites["counts"] * (theta @ phi)).sum(axis=1)[LENGTHS > 0],
        }

    return Joint(
        {"lengths": LENGTHS, "num_words": NUM_WORDS} | given, "counts", advance, all_statistics
    )


def lda_joint(model, in_turn=None):
    def statistics(sites):
        logs = jnp.log(sites["doc_concentration"])
        return {
            "log alpha": logs,
            "log alpha squared": logs**2,
            "alpha by theta": logs * (sites["doc_topic"] ** 2).sum(axis=0),
        }

    return _topic_joint(
        model,
        lda.GIBBS,
        in_turn,
        lambda allocation, topics, sites: lda.State(allocation, topics, sites["doc_concentration"]),
        lambda state: {"doc_concentration": state.doc_concentration},
        statistics,
    )


def hdp_joint(model, in_turn=None):
    def to_state(allocation, topics, sites):
        alpha = sites["doc_concentration"]
        inner = lda.State(allocation, topics, alpha * sites["weights"])
        return hdp.State(inner, jnp.arange(model.size), sites["concentration"], alpha)

    def from_state(state):
        each = state.lda.doc_concentration[jnp.argsort(state.places)]
        names = "concentration", "doc_concentration"
        return {"weights": each / each.sum()} | {name: getattr(state, name) for name in names}

    def statistics(sites):
        logs, top = (
            jnp.log(jnp.array([sites["concentration"], sites["doc_concentration"]])),
            sites["weights"],
        )
        return {
            "logs": logs,
            "weights": top,
            "gamma by weights": logs[0] * (top**2).sum(),
            "alpha by theta": logs[1] * ((sites["doc_topic"] - top) ** 2).sum(),
            "theta by weights": sites["doc_topic"].sum(axis=0) @ top,
        }

    return _topic_joint(model, hdp.GIBBS, in_turn, to_state, from_state, statistics)


def ctm_joint(model, in_turn=None):
    basis = contrast_basis(model.num_topics)

    def to_state(allocation, topics, sites):
        covariance = sites["contrast_covariance"]
        normal = CentredNormal(
            sites["contrast_mean"] @ basis,
            basis.T @ covariance @ basis,
            basis.T @ jnp.linalg.inv(covariance) @ basis,
        )
        effects = sites["contrast_effects"] @ basis if model.formula else None
        return ctm.State(
            Counts(*allocation[1:]), topics, sites["contrasts"] @ basis, normal, effects
        )

    def from_state(state):
        effects = {"contrast_effects": state.effects @ basis.T} if model.formula else {}
        return effects | {
            "contrasts": state.logits @ basis.T,
            "contrast_mean": basis @ state.normal.mean,
            "contrast_covariance": basis @ state.normal.covariance @ basis.T,
        }

    def statistics(sites):
        mean, covariance = sites["contrast_mean"], sites["contrast_covariance"]
        gaps = sites["contrasts"] - mean
        own = {}
        if model.formula:
            effects = sites["contrast_effects"]
            gaps -= Design(model.formula, COVARIATES).matrix[:, 1:] @ effects
            own = {"effects": effects, "size": effects @ jnp.linalg.inv(covariance) @ effects.T}
        return own | {
            "mean": mean,
            "mean squared": jnp.log1p(mean**2),
            "covariance": jnp.arcsinh(covariance),
            "distance": (gaps @ jnp.linalg.inv(covariance) * gaps).sum(axis=1),
        }

    return _topic_joint(model, ctm.GIBBS, in_turn, to_state, from_state, statistics)


def _log_dirichlet_multinomial(counts, a):
    """Of ordered labels, summed over vectors: for each labelling and each draw of a."""
    rising = special.gammaln(a[:, :, None] + np.arange(counts.sum(axis=(1, 2)).max() + 1))
    total = special.gammaln(a.sum(axis=1)[:, None] + np.arange(rising.shape[-1]))
    rising, total = rising - rising[..., :1], total - total[:, :1]
    # Many labellings have the same counts.
    distinct, inverse = np.unique(counts, axis=0, return_inverse=True)
    logs = [
        rising[:, np.arange(a.shape[1]), n].sum(axis=(1, 2)) - total[:, n.sum(axis=1)].sum(axis=1)
        for n in distinct
    ]
    return np.array(logs), inverse


def enumerate_lda(model, counts):
    """Sum over every labelling, and over prior draws of any learnt concentration."""
    size = model.num_topics
    documents, words = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape[1])
    labels = np.eye(size, dtype=int)[list(itertools.product(range(size), repeat=len(words)))]
    doc_topic = np.eye(len(counts), dtype=int)[documents].T @ labels
    topic_word = labels.mT @ np.eye(counts.shape[1], dtype=int)[words]

    def draws(value, length, batch):
        if isinstance(value, float | np.ndarray):
            return np.broadcast_to(value, (1, length))
        values = np.asarray(value.sample(jax.random.key(batch * 10 + length), (2000,)), float)
        return np.broadcast_to(values.reshape(2000, -1), (2000, length))

    def side(table, a, statistic):
        """Each labelling's evidence, and its expectations of the statistic and of mean a."""
        logs, inverse = _log_dirichlet_multinomial(table, a)
        weights, distinct = np.exp(logs), np.unique(table, axis=0)
        values = np.array(
            [
                statistic(n, (n + a[:, None]) / (n + a[:, None]).sum(-1, keepdims=True))
                for n in distinct
            ]
        )
        evidence = weights.mean(axis=1)
        means = [(weights * x).mean(axis=1) / evidence for x in (values, a.mean(axis=1))]
        return evidence[inverse], *(x[inverse] for x in means)

    def batch(number):
        by_doc, entropy, alpha = side(
            doc_topic,
            draws(model.doc_concentration, size, number),
            lambda _, theta: special.entr(theta).sum(axis=2).mean(axis=1),
        )
        by_word, log_probability, beta = side(
            topic_word,
            draws(model.word_concentration, counts.shape[1], number),
            lambda n, phi: (n * np.log(phi)).sum(axis=(1, 2)) / len(words),
        )
        values = [entropy, log_probability, alpha, beta]
        return np.average(values, axis=1, weights=by_doc * by_word)

    batches = np.array([batch(number) for number in range(10)])
    names = ["doc_entropy", "word_log_probability", "doc_concentration", "word_concentration"]
    return dict(
        zip(names, zip(batches.mean(0), batches.std(0, ddof=1) / 10**0.5, strict=True), strict=True)
    )


def ctm_by_nuts(model, counts):
    key = model, digest(model.read(counts))
    if key not in _BY_NUTS:
        _BY_NUTS[key] = _ctm_by_nuts(model, counts)
    return _BY_NUTS[key]


def _ctm_by_nuts(model, counts):
    mcmc = MCMC(
        NUTS(model.program, target_accept_prob=0.9),
        num_warmup=500,
        num_samples=5000,
        progress_bar=False,
    )
    mcmc.run(jax.random.key(0), **model.arguments(counts))
    sites, basis = mcmc.get_samples(), contrast_basis(model.num_topics)
    covariance = basis.T @ np.asarray(sites["contrast_covariance"]) @ basis
    scale = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
    correlation = covariance / scale[:, None] / scale[:, :, None]
    values = {
        "doc_entropy": special.entr(np.asarray(sites["doc_topic"])).sum(axis=2).mean(axis=1),
        "word_concentration": sites["word_concentration"],
        "logit_scale": scale.mean(axis=1),
        "correlation": correlation[:, *np.triu_indices(model.num_topics, 1)].mean(axis=1),
    }
    if model.formula:
        # The first topic is seeded, so no alignment moves it.
        effects = np.asarray(sites["contrast_effects"]) @ basis
        values["first_topic_coefficients"] = effects[..., 0] / model.design(counts).scale[1:]
    return {name: mean_and_error(draws[None]) for name, draws in values.items()}
