"""The network and the training loop that the segmenter and the blemish finder share."""

import numpy as np
import torch
from pytorch_optimizer import SOAP
from torch import nn

from snugfit.kitting.networks import STRIDE
from snugfit.training.export import to_onnx
from snugfit.training.team import join

REVIEW_STEPS = 5000


def layer(inputs, outputs, size=3, stride=1, dilation=1):
    convolution = nn.Conv2d(inputs, outputs, size, stride, dilation * (size - 1) // 2, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class Network(nn.Module):
    def __init__(self, channels, outputs, widths):
        super().__init__()
        fine, middle, coarse = widths
        self.fine = layer(channels, fine)
        self.middle = nn.Sequential(layer(fine, middle, 2, 2), layer(middle, middle))
        self.coarse = nn.Sequential(
            layer(middle, coarse, 2, 2), layer(coarse, coarse), layer(coarse, middle, dilation=2)
        )
        self.middle_out = nn.Sequential(layer(middle, middle), layer(middle, fine, 1))
        self.fine_out = nn.Sequential(layer(fine, fine), nn.Conv2d(fine, outputs, 1))
        self.up = nn.Upsample(scale_factor=2)

    def forward(self, images):
        fine = self.fine(images)
        middle = self.middle(fine)
        return self.fine_out(fine + self.up(self.middle_out(middle + self.up(self.coarse(middle)))))


def cell_losses(odds, labels, weights):
    return (nn.functional.binary_cross_entropy_with_logits(odds, labels, reduction="none") * weights).mean((0, 2, 3))


def fit(draw, samples, channels, steps, checkpoint, loss=cell_losses, widths=(16, 32, 48), review=None):
    """The ONNX file. `draw(samples, rng)` gives a batch of inputs, labels and one weight. 300 samples are held out.

    Now and then `review(predict, samples)` may change what is drawn, given a function from one input to its odds.
    """
    torch.manual_seed(0)
    rng, device = np.random.default_rng(0), join().device

    def batch_of(chosen):
        return torch.from_numpy(draw(chosen, rng)).to(device, memory_format=torch.channels_last)

    def losses(network, batch):
        return loss(network(batch[:, :channels]), batch[:, channels:-1], batch[:, -1:])

    held_out, samples = torch.cat([batch_of(samples[:300]) for _ in range(24)]), samples[300:]
    network = Network(channels, held_out.shape[1] - channels - 1, widths).to(device, memory_format=torch.channels_last)
    if checkpoint.exists():
        network.load_state_dict(torch.load(checkpoint, device))
    optimiser = SOAP(network.parameters(), 4e-3, (0.95, 0.99), weight_decay=0.03, precondition_frequency=20)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / 50, 1, 1.6 * (1 - step / steps))
    )
    for step in range(1, steps + 1):
        if review and step % REVIEW_STEPS == 1 and checkpoint.exists():
            with torch.no_grad():
                review(
                    lambda images: network.eval()(torch.from_numpy(images[None]).to(device))[0].cpu().numpy(), samples
                )
        optimiser.zero_grad()
        losses(network.train(), batch_of(samples)).sum().backward()
        optimiser.step()
        schedule.step()
        if step % 500 == 0 or step == steps:
            torch.save(network.state_dict(), checkpoint)
            print(f"step {step}: held-out losses {losses(network.eval(), held_out).detach().numpy()}", flush=True)
    rows, columns = (STRIDE * torch.export.Dim(name, min=2, max=2000) for name in ("rows", "columns"))
    network = network.to(memory_format=torch.contiguous_format)
    return to_onnx(network, [torch.zeros(1, channels, 32, 48)], [{2: rows, 3: columns}])
