//! `srun` with no PMI, which only lists the hosts of the step. Rank 0 is on the first.

use std::env;

pub fn first_host() -> Option<String> {
    let is_alone = super::number("SLURM_STEP_NUM_NODES") == Some(1);
    // Slurm's name for a node need not be one that resolves.
    if is_alone {
        Some(ucs::system::host_name())
    } else {
        first_of(&env::var("SLURM_STEP_NODELIST").ok()?)
    }
}

/// Of a list such as `rack[1-2]-node[07,09-12],login`.
fn first_of(mut list: &str) -> Option<String> {
    let mut host = String::new();
    loop {
        let (plain, rest) = list.split_at(list.find(['[', ',']).unwrap_or(list.len()));
        host.push_str(plain.trim());
        let Some(rest) = rest.strip_prefix('[') else {
            return Some(host).filter(|it| !it.is_empty());
        };
        let (ranges, after) = rest.split_once(']')?;
        host.extend(ranges.split([',', '-']).next());
        list = after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_host_is_found_in_a_folded_list() {
        let lists = ["a-1,b", "n[07-08]", "rack[1-2]-node[07,09-12],login", "", "n[1"];
        let expected = [Some("a-1"), Some("n07"), Some("rack1-node07"), None, None];
        assert_eq!(lists.map(first_of), expected.map(|host| host.map(String::from)));
    }
}
