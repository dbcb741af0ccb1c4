use super::*;

const SERVICE: &str = "main;serve;parse 400, main;serve;query 300, main;serve;reply 300";

fn changes(before: &str, after: &str) -> Vec<String> {
    lines(&of_folded(before, after))
}

#[test]
fn the_deepest_function_with_the_change_is_named_and_its_callers_are_not() {
    let after = "main;serve;parse 410, main;serve;query 900, main;serve;reply 290";
    assert_eq!(changes(SERVICE, after), ["WORSE query: 300 to 900 (3.0 times)"]);
    assert_eq!(changes(after, SERVICE), ["BETTER query: 900 to 300 (-67%)"]);
}

#[test]
fn more_load_is_no_change_and_hides_none() {
    let doubled = "main;serve;parse 790, main;serve;query 620, main;serve;reply 590";
    assert_eq!(changes(SERVICE, doubled), NONE);
    let slower = "main;serve;parse 800, main;serve;query 1500, main;serve;reply 600";
    assert_eq!(changes(SERVICE, slower), ["WORSE query: 600 to 1500 (+150%)"]);

    let unscaled = of_folded_with(SERVICE, doubled, Options { scaling: Scaling::None, ..USUAL });
    assert_eq!(lines(&unscaled), ["WORSE serve: 1000 to 2000 (+100%)"]);
}

#[test]
fn on_a_full_cpu_the_others_do_not_seem_to_get_better() {
    let after = "main;serve;parse 200, main;serve;query 650, main;serve;reply 150";
    assert_eq!(changes(SERVICE, after), ["WORSE query: 150 to 650 (4.3 times)"]);
}

#[test]
fn on_a_full_cpu_a_slower_part_with_many_functions_is_still_worse() {
    let before = "main;hash 700, main;sort;a 100, main;sort;b 100, main;sort;c 100";
    let after = "main;hash 100, main;sort;a 300, main;sort;b 300, main;sort;c 300";
    assert_eq!(changes(before, after)[0], "WORSE sort: 300 to 900 (3.0 times)");
}

#[test]
fn a_slower_part_with_many_functions_is_not_taken_for_load() {
    let before = "main;io 400, main;sort;a 200, main;sort;b 200, main;sort;c 200";
    let after = "main;io 400, main;sort;a 400, main;sort;b 400, main;sort;c 400";
    assert_eq!(changes(before, after), ["WORSE sort: 600 to 1200 (+100%)"]);
}

#[test]
fn a_new_caller_is_named_rather_than_the_helpers_that_it_uses() {
    let before = "main;copy 300, main;alloc 300, main;work 400";
    let after = format!("{before}, main;check;copy 300, main;check;alloc 300");
    assert_eq!(changes(before, &after), ["NEW check: 0 to 600"]);
    assert_eq!(changes(&after, before), ["GONE check: 600 to 0"]);
}

#[test]
fn two_causes_under_one_caller_are_both_named_and_worse_comes_first() {
    let before = "main;work 200, main;old 900";
    let after = "main;work 200, main;b 400, main;a 500";
    assert_eq!(
        changes(before, after),
        ["NEW a: 0 to 500", "NEW b: 0 to 400", "GONE old: 900 to 0"]
    );
}

#[test]
fn neither_kernel_nor_libc_is_named_for_what_the_application_asks() {
    let after = format!("{SERVICE}, main;serve;log;write;entry_SYSCALL_64;ksys_write 500");
    assert_eq!(changes(SERVICE, &after), ["NEW log: 0 to 500"]);
}

#[test]
fn a_few_samples_are_noise_whatever_each_weighs() {
    for weight in [1, 10_101_010] {
        let profile = |samples: u64| {
            let rare = (0..5).map(|index| format!(", main;rare_{index} {weight}"));
            let rare: String = rare.collect();
            format!("main;work {}, main;gc {}{rare}", 100 * weight, samples * weight)
        };
        assert_eq!(changes(&profile(4), &profile(14)), NONE);
        assert_eq!(changes(&profile(4), &profile(60)).len(), 1);
    }
}

#[test]
fn addresses_and_thread_ids_may_differ() {
    let before =
        "app-41/42;main;0x7f00a0 500, app-41/43;lib.so+0x10 500, pool-1;f::h0123456789abcdef 500";
    let after =
        "app-77/78;main;0x7e11b0 500, app-77/79;lib.so+0x90 500, pool-2;f::hfedcba9876543210 500";
    assert_eq!(changes(before, after), NONE);
}

#[test]
fn offsets_into_the_same_build_stay_apart() {
    let before = "main;app+0x10 500, main;app+0x20 500";
    let after = "main;app+0x10 500, main;app+0x20 1000";
    assert_eq!(changes(before, after), ["WORSE app+0x20: 500 to 1000 (+100%)"]);
}

#[test]
fn recursion_counts_once_in_a_total() {
    let diff = of_folded("main;walk;walk 100, main 100", "main;walk;walk 300, main 100");
    let walk = &diff.functions[0];
    assert_eq!((&*walk.name, walk.own.change, walk.total.change), ("walk", 200.0, 200.0));
}
