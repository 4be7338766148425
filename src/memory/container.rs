//! Derives the default memory budget from the container's memory limit.

use super::MIB;

/// Where a container sees its own limit, under cgroup v2 and v1.
const LIMIT_FILES: [&str; 2] = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
/// cgroup v1 shows a number near 2^63 where there is no limit.
const NO_LIMIT: usize = usize::MAX / 4;
/// The limit that scaffolded Deployments have. It stands in where there is none.
const ASSUMED_LIMIT: usize = 128 * MIB;
/// What the program's own code and threads take, whatever it works on.
const PROGRAM: usize = 16 * MIB;
const SMALLEST_BUDGET: usize = 12 * MIB;

pub fn default_budget() -> usize {
    budget_for(&LIMIT_FILES.iter().find_map(|path| std::fs::read_to_string(path).ok()).unwrap_or_default())
}

/// Half of the limit is left for what stays in memory between reconciles: the charts and the caches.
fn budget_for(limit_file: &str) -> usize {
    let limit = limit_file.trim().parse().ok().filter(|limit| *limit < NO_LIMIT).unwrap_or(ASSUMED_LIMIT);
    (limit / 2).saturating_sub(PROGRAM).max(SMALLEST_BUDGET)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_follows_the_limit() {
        let cases = [
            ("134217728\n", 48),
            ("1073741824\n", 496),
            ("33554432\n", 12),
            ("max\n", 48),
            ("9223372036854771712\n", 48),
            ("", 48),
        ];
        for (limit_file, mib) in cases {
            assert_eq!(budget_for(limit_file), mib * MIB, "{limit_file}");
        }
    }
}
