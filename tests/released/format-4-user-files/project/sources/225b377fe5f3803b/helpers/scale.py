from .unit import UNIT

def scale(x):
    return UNIT * x
