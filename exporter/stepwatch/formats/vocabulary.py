"""Lists the words of progress lines and what they mean. Keys are in lower case, with `_` between words."""

from typing import NamedTuple


class Meaning(NamedTuple):
    """Says which field a value fills."""

    field: str  # usually a field of Record; `rate` is steps per second, and `phase:NAME` is a part of the step
    preference: int = 1  # of two keys for one field the higher wins, and in a tie the first on the line
    unit: str = ""  # the unit to assume if none is printed


def _keys(field: str, keys: str, preference: int = 1, unit: str = "") -> dict[str, Meaning]:
    return dict.fromkeys(keys.split(), Meaning(field, preference, unit))


IGNORED = Meaning("")
LOSSES = ("loss", "loss_term")
GLOBAL_PREFERENCE = 3  # from this preference on, a step counter is known to cover the whole run

VOCABULARY: dict[str, Meaning] = {
    **_keys("epoch", "epoch epch epoch_num epoch_idx epoch_id epoch_no epoch_number epoch_index 轮", 2),
    **_keys("epoch", "ep epo"),
    **_keys("epoch", "epochs episode episode_num episode_number i_episode pass round", 0),
    **_keys("step", "global_step global_steps globalstep gstep global_iter global_iteration num_updates", 4),
    **_keys("step", "global_step_max_steps globalsteps glb_step g_step", 4),
    **_keys("step", "total_step total_iter total_it opt_step optimizer_step update_step", 3),
    **_keys("step", "step iter iteration itr it step_num step_id iter_num update stp", 2),
    **_keys("step", "steps iters iterations updates num_steps niter n_iter step_idx iter_idx iter_id", 1),
    **_keys("step", "total_timesteps num_timesteps total_numsteps timesteps_total", 0),
    **_keys("step", "steps_completed steps_done iterations_completed iterations_done", 1),
    **_keys("batch", "batch batches batch_idx batch_id batch_num minibatch mini_batch batch_index batch_no"),
    **_keys("rank", "rank global_rank"),
    **_keys("total_steps", "total_steps max_steps max_iter max_iters"),
    **_keys("total_epochs", "total_epochs max_epochs num_epochs"),
    **_keys("steps_per_epoch", "steps_per_epoch"),
    **_keys(
        "loss",
        "total_loss loss_total tot_loss loss_all all_loss totalloss l_total loss_total_loss loss_tot loss_sum sum_loss",
        5,
    ),
    **_keys("loss", "loss lm_loss reduced_train_loss batch_loss step_loss loss_step trainloss loss_train trl", 4),
    **_keys("loss", "minibatch_loss mini_batch_loss iter_loss iteration_loss", 4),
    **_keys("loss", "main_loss avgloss avr_loss trloss tloss train_l ema_loss loss_ema smooth_loss", 2),
    **_keys("loss", "loss_avg loss_mean loss_value running_loss smoothed_loss epoch_loss loss_epoch losses", 2),
    **_keys("loss", "cost objective objf cross_entropy cross_entropy_loss crossentropyloss xent nll", 1),
    **_keys("learning_rate", "lr learning_rate learningrate learn_rate lrate l_r", 2),
    **_keys("learning_rate", "lr0 lr_0 optim0_lr0 base_lr lr_g g_lr lr_adam lr_adamw lr_sgd lr_pg0"),
    **_keys(
        "gradient_norm", "grad_norm gradient_norm gradnorm gnorm total_norm global_grad_norm total_grad_norm grdn norm"
    ),
    **_keys(
        "step_seconds", "step_seconds step_time steptime time_per_step per_step_time step_timing step_duration", 3, "s"
    ),
    **_keys(
        "step_seconds",
        "iter_time iteration_time time_per_iteration time_per_iter it_time iter_dt time_this_iter",
        3,
        "s",
    ),
    **_keys(
        "step_seconds", "elapsed_time_per_iteration time_step time_iter time_batch sec_per_step secs_per_step", 3, "s"
    ),
    **_keys("step_seconds", "batch_time batchtime batch_cost batch_t time_per_batch bt sec_per_batch", 3, "s"),
    **_keys("step_seconds", "seconds_per_step step_s s_b step_sec s_per_step sec_per_iter sec_per_it", 3, "s"),
    **_keys("step_seconds", "ms_per_step ms_per_batch ms_per_iter step_ms iter_ms batch_ms", 3, "ms"),
    **_keys("time", "time dt seconds duration took time_cost cost_time time_taken timer elapse time_used", 1, "s"),
    **_keys(
        "clock_seconds",
        "elapsed elapsed_time time_elapsed total_time total_used_time used_time wall_time runtime train_time wall",
        1,
        "s",
    ),
    **_keys("clock_seconds", "mins minutes", 0, "min"),
    **_keys("epoch_seconds", "epoch_time epochtime epoch_seconds epoch_duration epoch_took epoch_runtime", 2, "s"),
    **_keys("epoch_seconds", "time_per_epoch per_epoch_time time_epoch sec_per_epoch seconds_per_epoch", 2, "s"),
    **_keys("epoch_seconds", "epoch_elapsed epoch_elapsed_time epoch_time_cost epoch_cost_time epoch_takes", 2, "s"),
    **_keys("epoch_seconds", "time_for_epoch time_for_this_epoch time_this_epoch time_taken_for_epoch", 2, "s"),
    **_keys("epoch_seconds", "epoch_completed_in epoch_finished_in epoch_done_in epoch_complete_in", 2, "s"),
    **_keys("rate", "ups steps_per_second steps_per_sec step_per_sec it_per_sec iters_per_sec iter_per_sec"),
    **_keys("rate", "batches_per_second batches_per_sec batch_per_sec iterations_per_second its_per_sec"),
    **_keys("rate", "global_step_per_sec"),
    **_keys("data_seconds", "data_seconds data_time datatime data_t data_cost reader_cost time_data t_data", 2, "s"),
    **_keys("data_seconds", "data_wait data_wait_time data_load_time data_loading data_loading_time load_time", 2, "s"),
    **_keys("data_seconds", "dataloader_time dataload_time loader_time io_time dtd dt_data batch_load_time", 2, "s"),
    **_keys("data_seconds", "data reader", 1, "s"),
    **_keys("phase:forward", "forward forward_time fwd fwd_time dtf", 1, "s"),
    **_keys("phase:backward", "backward backward_time bwd bwd_time dtb", 1, "s"),
    **_keys("phase:optimizer", "optim_step_time optimizer_time optim_time opt_time", 1, "s"),
    **_keys("phase:to_device", "cpu2cuda h2d h2d_time to_device", 1, "s"),
    **_keys("memory_bytes", "memory_bytes", 4, "b"),
    **_keys("memory_bytes", "max_mem max_memory max_mem_allocated max_memory_allocated peak_mem peak_memory", 3, "mib"),
    **_keys("memory_bytes", "mem memory gpu_mem gpu_memory cuda_mem vram mem_allocated memory_allocated", 2),
    **_keys("memory_bytes", "gpu gpumem mem_used memory_used mem_usage memory_usage gpu_memory_usage"),
    **_keys("host_memory_bytes", "cpu_memory_used cpu_mem_used cpu_memory cpu_mem cpumem cpu_memory_usage cpu_ram"),
    **_keys("host_memory_bytes", "host_memory host_mem host_memory_used ram ram_used ram_usage used_ram sys_mem"),
    **_keys("host_memory_bytes", "rss mem_rss memory_rss rss_mem rss_memory process_memory proc_mem", 2),
    **_keys("eta_seconds", "eta eta_seconds remaining time_remaining remaining_time remain time_left left", 1, "s"),
    **_keys("epoch_eta_seconds", "epoch_eta epoch_eta_seconds eta_epoch", 1, "s"),
    **_keys("samples_per_second", "samples_per_second samples_per_sec images_per_second examples_per_second ips"),
    **_keys("samples_per_second", "total_ips curr_samples_per_sec imgs_per_sec images_per_sec examples_per_sec"),
    **_keys("tokens_per_second", "tokens_per_second tokens_per_sec tok_per_sec toks_per_sec tps wps"),
    **_keys("mfu_ratio", "mfu mfu_ratio"),
    **_keys("timestamp", "timestamp ts unix_time time_ms"),
    **_keys("loss_scale", "loss_scale"),
    **_keys("skipped_steps", "number_of_skipped_iterations"),
}

# These words only say that a figure is about training or is current, so a key is also looked up without them.
FILLER = frozenset(
    "train training trn tr trainer cur curr current avg average mean the "
    "perf metrics charts stats throughput device interval".split()
)
EVALUATION = frozenset(
    "val vali vld valid validation validate validating eval evaluation evaluate evaluating evaluated test testing "
    "validated holdout heldout dev tel cv predict predicting prediction inference sanity".split()
)
# Lines that open with one of these are asides: they mention a step or a loss without reporting progress.
ASIDE = frozenset(
    "saving saved save checkpoint checkpointing best loaded loading resume resumed resuming restored "
    "restoring averaged summary final improved stopping stopped overflow skipping".split()
)
# Before a key, these make it some other quantity: `max loss`, `warmup step`, `cpu memory`.
QUALIFIERS = EVALUATION | frozenset(
    "best min max std last prev previous initial start first warmup decay every per micro local skipped "
    "nan accumulation accum save log cpu host free packet stop profit of total global num consumed "
    "epoch episode".split()
)

# These measure quality but are not losses. A key such as `train_acc` still shows that the line reports training.
SCORES = frozenset("acc accuracy mse mae rmse ppl perplexity err error".split())

STEP_NOUNS = frozenset("step steps it its iter iters iteration iterations batch batches update updates".split())
SAMPLE_NOUNS = frozenset("sample samples example examples image images img imgs im ins seq seqs sequences".split())
TOKEN_NOUNS = frozenset("token tokens tok toks word words".split())
