//! The order of a sweep.

/// A route is tried on this many nodes before it can be dropped, so their order does not matter.
const ALWAYS_TRIED: usize = 5;
/// 2^32 divided by the golden ratio.
const GOLDEN_STEP: u32 = 0x9E37_79B9;

/// Reorders nodes that are sorted by name, so that any few in a row lie all over the fleet. A route
/// is judged by its first few tries, and neighbours by name often share a rack, an image or a fault.
pub fn spread<T>(nodes: Vec<T>) -> Vec<T> {
    if nodes.len() <= ALWAYS_TRIED {
        return nodes;
    }
    // Steps of the golden ratio fall in with no rack's size.
    let turns = (0..).map(|index: u32| index.wrapping_mul(GOLDEN_STEP));
    let mut ordered: Vec<(u32, T)> = turns.zip(nodes).collect();
    // The last node comes second, since a small part of a fleet most often lies at one end.
    if let Some((turn, _)) = ordered.last_mut() {
        *turn = 0;
    }
    ordered.sort_by_key(|(turn, _)| *turn);
    ordered.into_iter().map(|(_, node)| node).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_eight_nodes_meet_every_quarter_of_a_fleet_and_none_is_lost() {
        for size in 8..600 {
            let mut order = spread((0..size).collect());
            for quarter in 0..4 {
                let is_met = order[..8].iter().any(|node| node * 4 / size == quarter);
                assert!(is_met, "{size}: {:?}", &order[..8]);
            }
            order.sort_unstable();
            assert!(order.into_iter().eq(0..size));
        }
    }
}
