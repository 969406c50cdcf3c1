"""The network behind `neural`, and its training. The only part of this package that needs torch."""

import numpy as np
import torch
from torch.nn import functional

from propensity.affinity.interactions import Array, Codes, Floats, Matrix, refilled, unit_rows
from propensity.affinity.kernels import blocks
from propensity.tables.threads import cores

BATCH_USERS = 256
# This share of the examples shows no history at all, which teaches the network about new customers.
NEWCOMERS = 0.1
WEIGHT_DECAY = 0.1


class Network:
    """history + attributes -> one hidden layer -> a vector, whose dot products with the items go into a softmax."""

    def __init__(self, weights: dict[str, Floats], owned: Matrix, attributes: tuple[Matrix, Matrix], seed: int) -> None:
        torch.set_num_threads(cores())
        self._weights = {name: torch.tensor(values, requires_grad=True) for name, values in weights.items()}
        self._owned = owned
        self._draw = np.random.default_rng(seed)
        self._user_attributes, self._item_attributes = map(unit_rows, attributes)
        self._owners = np.bincount(owned.indices, minlength=owned.shape[1])

    def weights(self) -> dict[str, Floats]:
        return {name: values.detach().numpy() for name, values in self._weights.items()}

    def train(self, users: Array, steps: int, rate: float, candidates: int) -> None:
        """Each step hides part of some users' histories, and asks for the hidden items given the rest."""
        optimiser = torch.optim.AdamW(self._weights.values(), rate, weight_decay=WEIGHT_DECAY, fused=True)
        chances = self._chances(candidates)
        for step in range(steps):
            optimiser.param_groups[0]["lr"] = rate * min(1, 2 * (1 - step / steps))
            batch = users[self._draw.integers(len(users), size=BATCH_USERS)]
            history = self._owned[batch]
            shares = np.where(self._draw.random(len(batch)) < NEWCOMERS, 0, self._draw.uniform(0.2, 0.9, len(batch)))
            shown = refilled(history, self._draw.random(history.nnz) < np.repeat(shares, np.diff(history.indptr)))
            hidden = history - shown
            shown = history - hidden
            items = self._sampled(chances)
            # A sampled item stands for 1 / chance items, in the softmax's sum and as an answer alike.
            stands_for = torch.from_numpy(1 / chances[items])
            logits = self._logits(self._user_vectors(shown, batch), items) + stands_for.log()
            logits = logits.masked_fill(torch.from_numpy(shown[:, items].toarray() > 0), -1e4)
            counts = np.maximum(np.diff(hidden.indptr), 1).astype(np.float32)
            answers = torch.from_numpy(hidden[:, items].toarray() / np.sqrt(counts)[:, None]) * stands_for
            loss = -(answers * logits.log_softmax(dim=1)).sum() / answers.sum().clamp(min=1e-9)
            optimiser.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call, unused-ignore]
            optimiser.step()

    @torch.no_grad()
    def factors(self, candidates: int) -> tuple[Floats, Floats, Floats, Floats]:
        """Vectors and biases whose sums are log probabilities. A user's bias is the softmax's denominator."""
        chances = self._chances(candidates)
        users, items = self._owned.shape
        sampled = self._sampled(chances)
        vectors = []
        biases = []
        for block in blocks(users, len(sampled)):
            history = self._owned[block]
            vectors.append(self._user_vectors(history, np.arange(block.start, block.stop)))
            logits = self._logits(vectors[-1], sampled) - torch.from_numpy(np.log(chances[sampled]))
            biases.append(-logits.logsumexp(dim=1))
        item_vectors = self._item_vectors(np.arange(items))
        item_bias = self._item_bias(np.arange(items))
        return torch.cat(vectors).numpy(), item_vectors.numpy(), torch.cat(biases).numpy(), item_bias.numpy()

    def _chances(self, candidates: int) -> Floats:
        """Each item's chance to be in a step's softmax: 1 in a small catalogue, else growing with popularity."""
        if np.count_nonzero(self._owners) <= candidates:
            return (self._owners > 0).astype(np.float32)
        return np.minimum(self._owners * (candidates / self._owners.sum()), 1).astype(np.float32)

    def _sampled(self, chances: Floats) -> Codes:
        drawn = self._draw.random(len(chances)) < chances
        drawn[chances.argmax()] = True
        return np.flatnonzero(drawn).astype(np.int32)

    def _summed(self, name: str, rows: Matrix) -> torch.Tensor:
        columns, starts = (torch.from_numpy(part.astype(np.int64)) for part in (rows.indices, rows.indptr[:-1]))
        amounts = torch.from_numpy(rows.data)
        return functional.embedding_bag(columns, self._weights[name], starts, mode="sum", per_sample_weights=amounts)

    def _user_vectors(self, history: Matrix, users: Array) -> torch.Tensor:
        inputs = self._summed("history", unit_rows(history)) + self._summed("user", self._user_attributes[users])
        hidden = torch.tanh(inputs + self._weights["offset"])
        return hidden + functional.relu(hidden @ self._weights["inner"]) @ self._weights["outer"]

    def _item_vectors(self, items: Array) -> torch.Tensor:
        by_id = functional.embedding(torch.from_numpy(items), self._weights["own"])
        return by_id + self._summed("item", self._item_attributes[items])

    def _item_bias(self, items: Array) -> torch.Tensor:
        """Popularity is given, not learnt, so the network has only to learn how each user differs from it."""
        return torch.from_numpy(np.log(self._owners[items] + 0.5, dtype=np.float32))

    def _logits(self, user_vectors: torch.Tensor, items: Array) -> torch.Tensor:
        return user_vectors @ self._item_vectors(items).T + self._item_bias(items)
