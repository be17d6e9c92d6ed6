"""The processes that `torchrun` or `accelerate launch` starts, each with a copy of the model."""

import atexit
import os
from dataclasses import dataclass

from segue.core.errors import ConfigError, needs_extra

with needs_extra("train"):
    import torch
    import torch.distributed as dist


@dataclass(frozen=True)
class Replicas:
    """This process is number `rank` of `count`. Alone, every method does nothing."""

    rank: int = 0
    count: int = 1

    @staticmethod
    def launched() -> "Replicas":
        """Both launchers say so in the environment."""
        if "RANK" not in os.environ or "WORLD_SIZE" not in os.environ:
            return Replicas()
        return Replicas(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))

    @property
    def leads(self) -> bool:
        """Whether this is the process that writes files and reports."""
        return self.rank == 0

    def device(self, name: str) -> str:
        """Each process on a machine takes its own GPU."""
        own = self.count > 1 and name == "cuda"
        return f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if own else name

    def join(self, model: torch.nn.Module, step: int, device: torch.device) -> None:
        """Meet the others, and take the leader's weights."""
        if self.count == 1:
            return
        if not dist.is_initialized():
            if device.type == "cuda":
                torch.cuda.set_device(device)
            dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
            atexit.register(dist.destroy_process_group)
        extremes = torch.tensor([step, -step], device=device)
        dist.all_reduce(extremes, dist.ReduceOp.MAX)
        if extremes.sum():
            raise ConfigError(
                f"The processes resume from steps {-int(extremes[1])} and {int(extremes[0])}. "
                "Put the checkpoint in a folder that every machine sees."
            )
        for tensor in model.state_dict().values():
            dist.broadcast(tensor, 0)

    def average(self, model: torch.nn.Module, loss: torch.Tensor) -> torch.Tensor:
        """Give every process the mean gradient, in one message, and return the mean loss."""
        if self.count == 1:
            return loss
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        parts = [torch.zeros_like(each) if each.grad is None else each.grad for each in trained]
        flat = torch.cat([part.flatten() for part in (*parts, loss)]) / self.count
        dist.all_reduce(flat)
        *means, mean_loss = flat.split([part.numel() for part in (*parts, loss)])
        for parameter, part, mean in zip(trained, parts, means, strict=True):
            parameter.grad = part.copy_(mean.view_as(part))
        return mean_loss[0].clone()

    def wait(self) -> None:
        if self.count > 1:
            dist.barrier()
