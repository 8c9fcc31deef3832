"""Running a function on real ranks of torch.distributed, which talk over loopback."""

import multiprocessing
import os
import pickle
import tempfile
import traceback
import warnings
from datetime import timedelta
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
# Each rank would take seconds to import these.
_CONTEXT.set_forkserver_preload(["lanecrypt.torch", "torch.distributed.fsdp", "torch._dynamo", "pytest", "hypothesis"])


def on_ranks(count, job, *arguments, backend="gloo"):
    """What `job(rank, *arguments)` returned on each rank, or None for one that died. An exception fails the test."""
    with tempfile.TemporaryDirectory() as folder:
        ranks = [_CONTEXT.Process(target=_run, args=(i, count, folder, backend, job, arguments)) for i in range(count)]
        for rank in ranks:
            rank.start()
        for rank in ranks:
            rank.join(200), rank.kill()
        files = [Path(folder, str(rank)) for rank in range(count)]
        outcomes = [pickle.loads(file.read_bytes()) if file.exists() else (None, "") for file in files]
    assert not any(error for _, error in outcomes), "\n".join(error for _, error in outcomes)
    return [result for result, _ in outcomes]


def _run(rank, count, folder, backend, job, arguments):
    import torch

    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    try:
        store = torch.distributed.FileStore(f"{folder}/store", count)
        torch.distributed.init_process_group(
            backend, store=store, rank=rank, world_size=count, timeout=timedelta(seconds=90)
        )
        outcome = job(rank, *arguments), ""
    except BaseException:
        outcome = None, traceback.format_exc()
    Path(folder, str(rank)).write_bytes(pickle.dumps(outcome))
    if outcome[0] != "alone" and not outcome[1]:
        torch.distributed.barrier()
    os._exit(0)
