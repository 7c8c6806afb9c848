import flax.linen as nn

from psro.envs import MatrixGame
from psro.oracles import Output


def game(top=1.0):
    return MatrixGame([[top, 0], [0, 3]])


class Net(nn.Module):
    @nn.compact
    def __call__(self, observation):
        outputs = nn.Dense(3)(observation.features)
        return Output(outputs[:2], outputs[2])
