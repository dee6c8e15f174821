"""Which tests run under which tier.

CORDON_TIER selects the tier of the whole run; `make check-landlock` makes such a run.
Without it, tests run under namespaces, and those in SAMPLE run under Landlock as well.
"""

import os
from fnmatch import fnmatch

CHOSEN = os.environ.get("CORDON_TIER")

SAMPLE = """
    test_agent_repair.py::test_wrong_fix_then_right_fix_then_apply
    test_embeddings.py::test_a_command_cannot_write_the_caches_*
    test_apply.py::test_separate_hunks_and_modes_are_merged
    test_git_commits.py::test_commits_are_listed_and_fast_forwarded
    test_git_follows_host.py::test_a_host_commit_to_a_file_that_the_box_changed_is_merged_in
    test_language_servers.py::test_an_old_error_that_has_moved_is_not_new
    test_network_egress.py::test_patterns_and_ports
    test_network_egress.py::test_the_network_is_off_by_default
    test_pull_request.py::test_a_task_is_verified_and_then_applied_by_another_user
    test_saves.py::test_a_branch_may_be_named_like_a_folder_of_gits
    test_verdicts.py::test_a_changed_expectation_is_named_and_costs_no_round
"""

# From a difference between the tiers, as in cordon-tiers(7), to the tests that it rules out.
EXCEPTIONS = {
    "The workspace and the home are at other paths, and the test names the host's.": """
        test_agent_commands.py::test_no_model_output_changes_the_writable_roots
        test_agent_skills.py::test_skills_of_the_project_and_the_home
        test_box_storage.py::test_the_workspace_is_the_enclosing_work_tree
    """,
    "/tmp, /var/tmp and /run are closed, and /dev/shm holds only what shm_open() makes.": """
        test_agent_verification.py::test_checks_share_no_scratch_space_with_the_model(/*
        test_services.py::test_a_service_may_become_a_daemon
        test_services.py::test_debians_pg_virtualenv_works_in_a_jail
    """,
    "/proc lists the host's processes.": """
        test_agent_commands.py::test_the_key_is_nowhere_in_the_jail
        test_mcp.py::test_a_cancelled_call_stops_and_gets_no_answer
    """,
    "A layer keeps no mode that is closed to the owner.": """
        test_apply.py::test_modes_that_shut_out_the_owner
        test_apply.py::test_discarding_mends_modes_and_follows_no_link
        test_snapshots.py::test_deep_histories_keep_every_state
    """,
    "The copy is the user's own, whoever owns the original.": """
        test_agent_commands.py::test_a_folder_of_another_group_is_explained
    """,
    "The copy stays in the state folder until gc removes it.": """
        test_snapshots.py::test_throwaway_runs_leave_nothing
        test_space.py::test_old_versions_of_a_*_thin_out*
    """,
    "The host's changes reach the copy after they have settled, never at once.": """
        test_apply_as_pull.py::test_a_commit_that_swept_up_the_hosts_switch_reverts_nothing
    """,
    "The host's name, /etc/hosts and /etc/resolv.conf are the jail's too.": """
        test_network_egress.py::test_decisions_are_logged_and_refusals_come_with_their_remedy
        test_network_ports.py::test_a_server_in_the_jail_is_reached_under_each_of_its_names_*
        test_network_ports.py::test_localhost_has_both_families_*
    """,
    "No part of the proxy runs in the jail.": """
        test_network_ports.py::test_it_is_confined_and_holds_only_what_it_needs
    """,
    "--image is refused.": """
        test_swe_bench.py::test_the_old_tests_never_stand_in_for_the_hidden_ones
        test_swe_bench.py::test_given_patches_are_graded
        test_swe_bench.py::test_the_agent_works_in_the_image_and_never_sees_the_answers
    """,
}


def listed(test, globs):
    """A glob matches FILE::NAME, or among the exceptions also FILE::NAME(PARAMETERS)."""
    path, _, parameters = test.partition("[")
    name = path.rpartition("/")[2]
    whole = f"{name}({parameters[:-1]})"
    return any(fnmatch(name, glob) or fnmatch(whole, glob) for glob in globs.split())


def runs_under_both(test):
    return not CHOSEN and listed(test, SAMPLE)


def is_excepted(test, tier):
    return (tier or CHOSEN) == "landlock" and any(listed(test, x) for x in EXCEPTIONS.values())
