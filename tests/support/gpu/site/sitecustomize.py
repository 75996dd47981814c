"""Sets up the stand-in GPUs as a server turns to PyTorch. Python loads it when this folder is on PYTHONPATH."""

import sys


class Trigger:
    @staticmethod
    def find_spec(name, *_):
        if name == "teletensor_server.engines.torch":
            from tests.support.gpu import stand_in

            stand_in.install()


sys.meta_path.insert(0, Trigger)
