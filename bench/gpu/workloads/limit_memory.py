"""limit_memory.py BYTES COMMAND...: runs the command with only BYTES of the GPU left free."""

import subprocess
import sys

import torch

free_bytes, _ = torch.cuda.mem_get_info()
ballast = torch.empty(free_bytes - int(sys.argv[1]), dtype=torch.uint8, device="cuda")
sys.exit(subprocess.run(sys.argv[2:]).returncode)
