"""Groups of servers. The collectives are those of torch.distributed; the joining and the checks are here."""
