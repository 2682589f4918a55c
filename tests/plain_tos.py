"""Equations 1-7 of Ke et al., written as the paper writes them: the reference for `Tos`."""

import torch
from torch import nn
from torch.nn import functional as F


class PlainTos(nn.Module):
    """It shares the weights of a factored network, and none of its shortcuts."""

    def __init__(self, factored):
        super().__init__()
        self.factored = factored
        self.convolutions = nn.ModuleList()
        for over_scores, over_time in zip(factored.over_scores, factored.over_time, strict=True):
            kernel, classes, filters = over_scores.weight.shape
            # Any taps over u_t that add up to the factored weight are the same convolution.
            shares = torch.rand(filters, over_time.in_features, kernel).softmax(-1)
            taps = over_time.weight[..., None] * shares
            convolution = nn.Conv1d(classes + over_time.in_features, filters, kernel)
            convolution.weight.data = torch.cat([over_scores.weight.permute(2, 1, 0), taps], 1).data
            convolution.bias.data = over_time.bias.data
            self.convolutions.append(convolution)

    def forward(self, steps, horizons):
        """p2 [B, H, C] and the last class scores [B, A], for `steps` [B, q, D], `horizons` [H]."""
        net = self.factored
        scores = net.recogniser(net.normaliser(steps))
        streams, count = steps.shape[0], horizons.shape[0]
        classes = scores[:, None].expand(-1, count, -1, -1).flatten(0, 1)
        u = net.time(horizons[:, None]).repeat(streams, 1)
        conditioned = torch.cat([classes, u[:, None].expand(-1, steps.shape[1], -1)], 2).mT
        v = torch.cat([F.relu(each(conditioned)) for each in self.convolutions], 2)  # (1)
        a = F.linear(v.sum(2), net.attend.weight / v.shape[2], net.attend.bias).softmax(1)  # (2)
        attended = (v @ a[..., None])[..., 0]  # (3)
        p1 = net.initial(attended).softmax(1)  # (4)
        r = net.skip_weight(u).sigmoid()  # (5)
        skipped = r * F.pad(classes[:, -1], (0, net.actions - net.observable)) + p1  # (6)
        p2 = net.final(F.relu(net.hidden(skipped))).softmax(1)  # (7)
        return p2.reshape(streams, count, -1), scores[:, -1]
