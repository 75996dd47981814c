"""Starts the server, with the settings that its libraries read only as they are loaded."""

import os


def main() -> None:
    # Idle threads of OpenBLAS and OpenMP spin for under a millisecond, not for many, on cores that others may want.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    os.environ.setdefault("GOMP_SPINCOUNT", "30000")
    from teletensor_server import cli

    cli.main()


if __name__ == "__main__":
    main()
