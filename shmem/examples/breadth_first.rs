//! A breadth-first search of a graph whose vertices are dealt to the PEs in turn.

#![forbid(unsafe_code)]

use shmem::op;

const VERTICES: usize = 100_003;

fn neighbours(vertex: usize) -> [usize; 3] {
    [vertex + 1, 2 * vertex, 7 * vertex + 3].map(|neighbour| neighbour % VERTICES)
}

pub fn main() {
    shmem::run(|world| {
        let pes = world.size();
        let mut channel = world.channel::<usize>()?;
        let mut visited = vec![false; VERTICES.div_ceil(pes)];
        // The vertices that this PE has found edges to.
        let mut candidates = if world.me() == 0 { vec![0] } else { Vec::new() };
        let (mut levels, mut reached) = (0, 0);
        loop {
            let mut frontier = Vec::new();
            channel.exchange(
                world,
                |_, vertex| {
                    if !std::mem::replace(&mut visited[vertex / pes], true) {
                        frontier.push(vertex);
                    }
                },
                |sender| candidates.iter().for_each(|&vertex| sender.send(vertex % pes, vertex)),
            );
            match world.reduce_value(frontier.len(), op::sum) {
                0 => break,
                found => (levels, reached) = (levels + 1, reached + found),
            }
            candidates = frontier.into_iter().flat_map(neighbours).collect();
        }
        if world.me() == 0 {
            println!("reached {reached} vertices in {levels} levels");
        }
        Ok(())
    });
}
