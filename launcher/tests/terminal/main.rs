//! Tests at a real terminal, with each back end.

#[cfg(target_os = "linux")]
mod jobs;
#[path = "../support/mod.rs"]
mod support;

fn main() {
    support::mac::act_as_stand_in();
    #[cfg(target_os = "linux")]
    support::runner::run(&tests![
        jobs::ctrl_c_reaches_the_command_once,
        jobs::ctrl_z_returns_the_prompt_and_fg_resumes,
        jobs::a_denied_file_that_is_set_aside_at_a_stop_is_not_read_on_going_on,
        jobs::a_command_that_stops_only_itself_returns_the_prompt,
        jobs::a_command_that_ignores_ctrl_z_in_a_pipeline_is_halted_all_the_same,
        jobs::a_sandbox_that_cannot_be_halted_keeps_the_terminal,
        jobs::a_background_command_that_reads_waits_for_fg,
        jobs::a_resize_reaches_the_command,
        jobs::the_terminal_is_usable_after_a_death_in_raw_mode,
        jobs::a_shell_shows_where_it_is_and_keeps_its_history,
        jobs::exec_opens_a_shell_with_a_terminal_of_its_own,
        jobs::what_cannot_be_undone_and_what_a_sandbox_suggests_is_asked_about,
        jobs::a_held_file_is_applied_only_if_it_is_confirmed_with_its_diff_in_sight,
        jobs::a_diff_on_a_terminal_is_coloured_and_paged
    ]);
}
