"""The PaGE-Link authors' trained model, written against the path explainer's protocol."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch.nn.functional import leaky_relu

KINDS = ("attr", "item", "user")
COLOURS = ("buys", "bought_by", "has", "of")  # each relation, then its reverse


class AuthorsModel(torch.nn.Module):
    """Two layers of means over each relation's incoming edges; the logit is a dot product."""

    def __init__(self, folder: Path, names: list[str], seed: int | None = None) -> None:
        """With a seed, each tensor's entries are shuffled, which leaves a random model."""
        super().__init__()
        tensors = load_file(folder / "model.safetensors")
        if seed is not None:
            random = torch.Generator().manual_seed(seed)
            for name, tensor in sorted(tensors.items()):
                order = torch.randperm(tensor.numel(), generator=random)
                tensors[name] = tensor.flatten()[order].view_as(tensor)
        rows = {
            f"{kind}{i}": row
            for kind in KINDS
            for i, row in enumerate(tensors[f"encoder.emb.embeds.{kind}.weight"])
        }
        self.embeddings = torch.stack([rows[name] for name in names])
        maps = ["weight0", *(f"weight.{colour}" for colour in COLOURS)]
        self.layers = [
            [
                torch.cat([tensors[f"encoder.layer{layer}.{name}.{part}"] for name in maps])
                for part in ("weight", "bias")
            ]
            for layer in (1, 2)
        ]

    def forward(self, graph, weights, links):
        h = self.encode(graph, weights)
        return (h[links[:, 0]] * h[links[:, 2]]).sum(dim=1)

    def encode(self, graph, weights):
        """The final vector of each node."""
        assert list(graph.relations[:2]) == ["buys", "has"]
        subjects, relations, objects = graph.edges.T
        senders = torch.stack([subjects, objects], dim=1).flatten()
        receivers = torch.stack([objects, subjects], dim=1).flatten()
        colours = torch.stack([2 * relations, 2 * relations + 1], dim=1).flatten()
        groups = receivers * len(COLOURS) + colours
        scale = (weights.flatten() / torch.bincount(groups)[groups])[:, None]
        rows = senders * (1 + len(COLOURS)) + 1 + colours
        h = self.embeddings[graph.entities]
        for layer, (weight, bias) in enumerate(self.layers):
            mapped = torch.addmm(bias, leaky_relu(h) if layer else h, weight.T)
            sent = mapped.view(-1, h.shape[1]).index_select(0, rows) * scale
            h = mapped[:, : h.shape[1]].index_add(0, receivers, sent)
        return h
