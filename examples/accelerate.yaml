# accelerate launch --config_file examples/accelerate.yaml -m hf_dakd distill --train_file pairs.csv --output_dir out
#
# Two processes on one machine. MULTI_GPU starts them with torchrun, which also serves a machine without GPUs.
# For several machines, set num_machines and main_process_ip, give each its --machine_rank, and share output_dir.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_processes: 2
num_machines: 1
machine_rank: 0
main_process_ip: 127.0.0.1
mixed_precision: "no"
use_cpu: false
