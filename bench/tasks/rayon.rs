//! rayon, on the shapes of trees.h and the kernels of kernels.h. It is timed as timer.c does it.
use rayon::prelude::*;
use std::time::{Duration, Instant};

#[repr(C)]
#[derive(Default)]
struct Node {
    state: [u8; 20],
    tree: u32,
    depth: u32,
    children: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Board {
    full: u32,
    columns: u32,
    left: u32,
    right: u32,
}

extern "C" {
    fn uts_root(root: &mut Node, tree: u32);
    fn uts_child(child: &mut Node, parent: &Node, index: u32);
    fn queens_serially(board: Board) -> u64;
    fn burn(x: u64, steps: u32) -> u64;
}

fn fib(n: u64) -> u64 {
    if n < 2 {
        return n;
    }
    let (a, b) = rayon::join(|| fib(n - 1), || fib(n - 2));
    a + b
}

fn uts(parent: &Node, first: u32, count: u32) -> u64 {
    if count > 1 {
        let half = count / 2;
        let (a, b) = rayon::join(
            || uts(parent, first, half),
            || uts(parent, first + half, count - half),
        );
        return a + b;
    }
    let mut node = Node::default();
    unsafe { uts_child(&mut node, parent, first) };
    1 + if node.children > 0 { uts(&node, 0, node.children) } else { 0 }
}

fn uts_tree(tree: u32) -> u64 {
    let mut root = Node::default();
    unsafe { uts_root(&mut root, tree) };
    1 + uts(&root, 0, root.children)
}

fn queens(board: Board, choices: u32) -> u64 {
    if choices == 0 {
        return 0;
    }
    if board.columns.count_ones() >= 6 {
        return unsafe { queens_serially(board) };
    }
    let queen = choices & choices.wrapping_neg();
    let next = Board {
        full: board.full,
        columns: board.columns | queen,
        left: (board.left | queen) << 1,
        right: (board.right | queen) >> 1,
    };
    let (a, b) = rayon::join(
        || queens(next, next.full & !(next.columns | next.left | next.right)),
        || queens(board, choices ^ queen),
    );
    a + b
}

fn run(workload: &str) -> u64 {
    match workload {
        "fib" => fib(34),
        "t1" => uts_tree(1),
        "t3" => uts_tree(3),
        "queens" => queens(Board { full: 8191, columns: 0, left: 0, right: 0 }, 8191),
        "uneven" => (0..10000u64)
            .into_par_iter()
            .map(|i| unsafe { burn(i, if i / 2500 == 1 { 1024 } else { 64 }) })
            .reduce(|| 0, u64::wrapping_add),
        _ => panic!("no such workload"),
    }
}

/// Returns the answer, and the mean nanoseconds of a run.
fn run_for(workload: &str, least: Duration) -> (u64, u128) {
    let start = Instant::now();
    let answer = run(workload);
    let mut runs = 1;
    while start.elapsed() < least {
        assert_eq!(run(workload), answer);
        runs += 1;
    }
    (answer, start.elapsed().as_nanos() / runs)
}

fn main() {
    let workload = std::env::args().nth(1).expect("usage: tasks_rayon WORKLOAD");
    let pool = rayon::ThreadPoolBuilder::new().stack_size(256 << 20).build().unwrap();
    let (answer, ns) = pool.install(|| {
        run_for(&workload, Duration::from_millis(30));
        run_for(&workload, Duration::from_millis(100))
    });
    println!("{answer} {ns}");
}
