#include "agent/loop/budget.h"

#include <inttypes.h>

enum { DEFAULT_STEPS = 100, DEFAULT_GUIDED_STEPS = 1000 };

struct budget budget_open(struct session *session)
{
    const struct task *task = &session->task;
    struct budget budget = {session, session->options.mode == AGENT_MODE_GUIDED};
    if (!session->options.keeps_caps)
        return budget;
    budget.steps = task->steps;
    if (task->usage.input_tokens > 0 && task->usage.output_tokens >= 0)
        budget.tokens = task->usage.input_tokens + task->usage.output_tokens;
    budget.tokens += task->estimated_tokens;
    budget.cost = (task->usage.cost_usd > 0 ? task->usage.cost_usd : 0) + task->estimated_usd;
    return budget;
}

int64_t budget_max_steps(const struct budget *budget)
{
    return budget->session->options.max_steps
               ?: (budget->guided ? DEFAULT_GUIDED_STEPS : DEFAULT_STEPS);
}

bool budget_charge(struct budget *budget, const struct llm_reply *reply, int sent)
{
    struct task *task = &budget->session->task;
    const struct llm_usage *usage = &reply->usage;
    llm_usage_add(&task->usage, usage);
    bool counted = usage->input_tokens > 0 && usage->output_tokens >= 0;
    if (!counted && reply->end == LLM_COMPLETE && !task->estimated_tokens)
        report_remark(budget->session->report,
                      "the server reports no usage, so the caps go by cordon's estimate");
    budget->tokens +=
        counted ? usage->input_tokens + usage->output_tokens : reply->estimated_tokens;
    task->estimated_tokens += counted ? 0 : reply->estimated_tokens;
    if (usage->cost_usd > 0) {
        budget->cost += usage->cost_usd;
    } else if (!counted && reply->estimated_cost_usd > 0) {
        budget->cost += reply->estimated_cost_usd;
        task->estimated_usd += reply->estimated_cost_usd;
    }
    if (sent < 0 || reply->end == LLM_OVERFLOW || reply->end == LLM_CANCELLED)
        return false;
    budget->steps++;
    task->steps++;
    return true;
}

bool budget_is_spent(const struct budget *budget)
{
    struct session *session = budget->session;
    if (session->ended || session_must_stop(session))
        return true;
    if (budget->steps >= budget_max_steps(budget))
        session_end(session, OUTCOME_BUDGET, "%" PRId64 " step%s spent (--max-steps)",
                    budget->steps, budget->steps == 1 ? " is" : "s are");
    else if (budget->tokens >= session->options.max_tokens)
        session_end(session, OUTCOME_BUDGET, "%" PRId64 " tokens are spent (--max-tokens)",
                    budget->tokens);
    else if (budget->cost >= session->options.max_cost)
        session_end(session, OUTCOME_BUDGET, "$%.2f is spent (--max-cost)", budget->cost);
    return session->ended;
}
