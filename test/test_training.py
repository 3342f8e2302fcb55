import torch

from ocular_ros.training import minimise


def test_its_steps_are_those_of_pytorchs_own_optimiser_and_schedule():
    targets = torch.linspace(-3, 3, 80).view(20, 4)
    ours, theirs, unused = (torch.ones(4, requires_grad=True) for _ in range(3))
    minimise(lambda row: ((ours - row) ** 2).sum(), [ours, unused], targets, 0.1, 0.15, 1.0)
    optimiser = torch.optim.AdamW([theirs], weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, len(targets), pct_start=0.15)
    for row in targets:
        optimiser.zero_grad()
        ((theirs - row) ** 2).sum().backward()
        torch.nn.utils.clip_grad_norm_([theirs], 1.0)
        optimiser.step()
        schedule.step()
    torch.testing.assert_close(ours, theirs)
    assert (ours < 0.95).all()
    assert (unused == 1).all()
