"""The principal components of a matrix that is too large for any one server, with Dask. It needs the extra [dask].

docker compose --profile cluster up node1 node2
python examples/dask_svd.py localhost:50061 localhost:50062
"""

import argparse

import dask
import dask.array as da
import numpy as np

import teletensor.dask

COLUMNS, CHUNK_ROWS = 64, 2**14


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("servers", nargs="+", metavar="HOST:PORT")
    parser.add_argument("--rows", type=int, default=2**20)
    parser.add_argument("--zarr", help="a matrix to read, in place of random numbers")
    options = parser.parse_args()

    with teletensor.dask.cluster(options.servers):
        if options.zarr:
            x = teletensor.dask.to_remote(da.from_zarr(options.zarr)).rechunk({1: -1})
        else:
            with dask.config.set({"array.backend": "teletensor"}):  # The servers draw the numbers.
                noise = da.random.default_rng(0).normal(size=(options.rows, COLUMNS), chunks=(CHUNK_ROWS, -1))
            x = 100 + noise * np.arange(1, COLUMNS + 1)
        x = x.persist()
        print(f"matrix of {x.nbytes / 2**20:.0f} MiB on {len(options.servers)} servers")

        _, s, _ = da.linalg.svd(x - x.mean(0))
        spread = s.compute() / np.sqrt(len(x))
        print("standard deviations along the first components:", *spread[:4].round(1))
        print(f"total variance: {(spread**2).sum():.2f} by the SVD, {x.var(0).sum().compute():.2f} by columns")


if __name__ == "__main__":
    main()
