"""The built-in architectures, as plain torch modules."""

from torch import nn

from lipbnn.settings.architectures import CONVOLUTIONS, Block, Shape, layer_sizes

ACTIVATIONS: dict[str, type[nn.Module]] = {
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
}


def built_in(model: str, shape: Shape, classes: int, widths: tuple[int, ...], activation: str) -> nn.Sequential:
    """The model's convolutions, if it has any, and fully connected layers of these widths."""
    blocks, channels = CONVOLUTIONS.get(model, ()), shape[0]
    layers: list[nn.Module] = []
    for block in blocks:
        layers += _convolution(block, channels, ACTIVATIONS[activation]())
        channels = block.filters
    layers.append(nn.Flatten())
    for inputs, outputs, _ in layer_sizes(model, widths, shape, classes)[len(blocks) :]:
        layers += [nn.Linear(inputs, outputs), ACTIVATIONS[activation]()]
    return nn.Sequential(*layers[:-1])


def _convolution(block: Block, channels: int, activation: nn.Module) -> list[nn.Module]:
    layers: list[nn.Module] = [nn.Conv2d(channels, block.filters, block.kernel, block.stride, block.padding)]
    if block.batch_norm:
        layers.append(nn.BatchNorm2d(block.filters))
    if not block.pooling:
        return [*layers, activation]
    pooling = (nn.MaxPool2d if block.pooling == "max" else nn.AvgPool2d)(2, ceil_mode=block.rounds_up)
    return [*layers, pooling, activation] if block.pools_first else [*layers, activation, pooling]
