//! The connected components of a graph.

/// Labels the nodes `0..node_count` so that those in one of `groups` have the same label. Labels
/// are consecutive, in the order of the first node of each component.
pub(crate) fn label_components(
    node_count: usize,
    groups: impl Iterator<Item = impl IntoIterator<Item = usize>>,
) -> Vec<usize> {
    let mut parents: Vec<_> = (0..node_count).collect();
    for group in groups {
        let mut previous = None;
        for node in group {
            let roots =
                [node, *previous.get_or_insert(node)].map(|node| find_root(&mut parents, node));
            parents[roots[0].max(roots[1])] = roots[0].min(roots[1]);
        }
    }
    let mut labels = Vec::<usize>::with_capacity(node_count);
    let mut label_count = 0;
    for node in 0..node_count {
        let root = find_root(&mut parents, node);
        labels.push(labels.get(root).copied().unwrap_or(label_count));
        label_count += usize::from(root == node);
    }
    labels
}

fn find_root(parents: &mut [usize], mut node: usize) -> usize {
    while parents[node] != node {
        parents[node] = parents[parents[node]];
        node = parents[node];
    }
    node
}

#[cfg(test)]
mod tests {
    #[test]
    fn labels_components_by_first_node() {
        let groups = [vec![4, 1], vec![5, 3, 0], vec![]];
        assert_eq!(super::label_components(6, groups.into_iter()), [0, 1, 2, 0, 1, 0]);
    }
}
