"""GPUs that XLA can compile for with none present. It needs `pip install ".[cuda]"`, and no driver."""

import dataclasses

import jax
from jax.experimental import topologies


@dataclasses.dataclass(frozen=True)
class Card:
    name: str
    capability: tuple[int, int]
    cores: int
    fpus_a_core: int
    threads_a_core: int
    shared_kib_a_core: int
    shared_kib_a_block: int
    gigahertz: float
    cache_mib: int
    memory_mib: int
    bytes_a_second: int

    @property
    def bytes_limit(self) -> int:
        """JAX takes three quarters of a card."""
        return self.memory_mib * 2**20 * 3 // 4

    def device(self) -> jax.Device:
        """A device that can be compiled for, and cannot run anything."""
        description = f"""
            platform_name: "CUDA" device_description_str: "{self.name}"
            runtime_version {{ major: 13 minor: 0 }} dnn_version_info {{ major: 9 minor: 30 }}
            gpu_device_info {{
              cuda_compute_capability {{ major: {self.capability[0]} minor: {self.capability[1]} }}
              core_count: {self.cores} fpus_per_core: {self.fpus_a_core} clock_rate_ghz: {self.gigahertz}
              threads_per_core_limit: {self.threads_a_core} threads_per_block_limit: 1024 threads_per_warp: 32
              registers_per_core_limit: 65536 registers_per_block_limit: 65536
              block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
              shared_memory_per_block: 49152 shared_memory_per_block_optin: {self.shared_kib_a_block * 2**10}
              shared_memory_per_core: {self.shared_kib_a_core * 2**10} l2_cache_size: {self.cache_mib * 2**20}
              device_memory_size: {self.memory_mib * 2**20} memory_bandwidth: {self.bytes_a_second}
            }}"""
        return topologies.get_topology_desc(platform="cuda", target_config=description, topology="1x1x1").devices[0]


CARDS = {
    "H100": Card("NVIDIA H100 80GB HBM3", (9, 0), 132, 128, 2048, 228, 227, 1.98, 50, 80_995, 3_352_320_000_000),
    "A100": Card("NVIDIA A100-SXM4-40GB", (8, 0), 108, 64, 2048, 164, 163, 1.41, 40, 40_339, 1_555_200_000_000),
    "T4": Card("Tesla T4", (7, 5), 40, 64, 1024, 64, 64, 1.59, 4, 14_900, 320_000_000_000),
}
