"""Each rule by which `losskit score` picks its columns, and each doubt that makes it ask."""

import re

import numpy as np
import pytest
from commands import error_of, run_json, saved


def arguments(folder, text, options):
    return "score", saved(folder, text.replace(" ", "\n")), "--target", "y", *options.split()


# A space ends a row.
@pytest.mark.parametrize(
    ("text", "options", "note"),
    [
        # A class that never occurs is known by the sum, and a stray column by spoiling it.
        ("y,cat,dog,fox cat,.5,.3,.2 dog,.1,.8,.1", "", "'cat', 'dog', 'fox' as prob"),
        ("y,cat,dog,fox cat,.7,.3,1e-12 dog,.2,.8,1e-12", "", "'cat', 'dog', 'fox' as prob"),
        ("y,cat,dog,seconds cat,.7,.3,.002 dog,.2,.8,.001", "", "'cat', 'dog' as prob"),
        ("y,fold,cat,dog cat,0,.7,.3 dog,0,.2,.8", "", "'cat', 'dog' as prob"),
        ("y,cat,age,dog cat,.7,31,.3 dog,.2,40,.8", "", "'cat', 'dog' as prob"),
        ("y,p_cat,p_dog,p_fox cat,.7,.3,0 dog,.2,.8,0", "", "'p_cat', 'p_dog', 'p_fox' as"),
        ("y,p_cat,p_dog,p_value cat,.7,.3,.2 dog,.2,.8,.4", "", "'p_cat', 'p_dog' as"),
        ("y,spam,age spam,.7,31.5 ham,.2,40.5", "", "'spam' as probabilities of 'spam'"),
        ("y,out0,out1,age 0,.7,.3,9 1,.2,.8,9", "", "'out0', 'out1' as"),
        # Among logits.
        ("y,cat,dog,loss cat,2.5,3.1,1.04 dog,1.5,1.2,.85", "--logits", "'cat', 'dog' as"),
        ("y,cat,dog,batch cat,2.5,3.1,1 dog,1.5,1.2,2", "--logits", "'cat', 'dog' as"),
        ("y,age,0,1,2 0,31.5,2.5,3.1,.1 1,20.5,1.5,1.2,.2", "--logits", "d '0', '1', '2' as"),
        ("y,z.cat,z.dog,z.fox,n cat,2,3,1,.5 dog,1,.2,0,.5", "--logits", "'z.dog', 'z.fox' as"),
        ("y,cat,dog,fox cat,2.5,3,1.5 dog,1,.2,.1", "--logits --columns 2-4", "'fox' as"),
        ("y,out0,out1 0,2.5,3.1 1,1.5,1.2", "--logits", "'out0', 'out1' as"),
        ("y,p0,p1,logit0,logit1 0,.7,.3,2.5,3 1,.2,.8,1.5,1", "--logits", "'logit0', 'logit1'"),
        ("y,p0,p1,logit0,logit1 0,.7,.3,2.5,3 1,.2,.8,1.5,1", "", "'p0', 'p1'"),
        ("y,z_a,z_b,logit_a,logit_b a,.7,3,2.5,3 b,2,.8,1.5,1", "--logits", "'logit_a', 'logit_b'"),
        # Inputs are no predictions.
        ("y,x0,x1,logit 0,2.5,3.1,-1.5 1,1.5,1.2,.5", "--logits", "'logit' as logits of '1'"),
        ("y,is_a,is_b,pred a,1,0,b b,0,1,b", "", "'pred' as predicted labels"),
        ("y,a,b,p_b a,1,0,.2 b,0,1,.6", "", "'p_b' as"),
        ("y,red,pred red,.5,red blue,.7,red grey,.1,grey", "", "'pred' as predicted labels"),
        ("y,x1,pred 0,.999,0 1,.999,1", "", "'pred' as predicted labels"),
        # Unless they are chosen.
        ("y,is_a,is_b a,1,0 b,0,1", "--columns is_a,is_b", "'is_a', 'is_b' as"),
        ("y,x0,x5 0,.2,3 1,.6,4", "--columns x0", "probabilities of '1'"),
        ("y,id 0,.2 1,.6", "--columns id", "'id' as"),
        # One column.
        ("y,prob_churn 1,.2 1,.4", "", "probabilities of '1'"),
        ("y,prob_1 0,.2 0,.4", "", "probabilities of '1'"),
        ("y,pred 0,.2 1,.5 2,.9", "", "predicted numbers"),
        ("y,pred 2,2.5 4,3.5", "", "predicted numbers"),
        ("y,pred 1.5,a a,a b,b", "--task classification", "predicted labels"),
        # Never below 0.5, and yet the chance of a yes.
        ("y,prob" + " 1,.9" * 10, "", "probabilities of '1'"),
        ("y,prob" + " 0,.9" * 10, "", "probabilities of '1'"),
        ("y,prob" + " 0,.6 1,.9" * 5, "--columns prob", "probabilities of '1'"),
        ("y,logit" + " 0,.6 1,.9" * 5, "--logits", "logits of '1'"),
        ("y,prob 0,.4" + " 0,.6 1,.9" * 5, "", "probabilities of '1'"),
        # Spellings matter only for classes.
        ("y,NA,EU NA,.7,.3 NA,.6,.4", "", "'NA', 'EU' as"),
        ("y,pred" + " 2.5,2 2.50,3" * 5, "--task regression", "predicted numbers"),
        ("y,pred" + "".join(f" {n}.5,2 {n}.50,3" * 2 for n in range(21)), "", "predicted numbers"),
        ("y,id,xgb 0,1,.2 1,2,.7", "", "'xgb' as probabilities of '1'"),
        ("y,remark,xgb 0,odd,.2 1,fine,.7", "", "'xgb' as"),
        ("y,remark,tree a,odd,b b,fine,b", "", "'tree' as predicted labels"),
        ("y,age,predicted_y 1.5,30,2.5 2.5,40,2", "", "'predicted_y' as predicted numbers"),
        ("y,x,y_hat 1.5,30,2.5 2.5,40,2", "", "'y_hat' as predicted numbers"),
        ("y,pred,prob 0,0,.2 1,0,.4", "", "'prob' as probabilities"),
        ("y,pred,prob cat,cat,.6 dog,fox,.4 fox,fox,.9", "", "'pred' as predicted labels"),
        ("y,prob_churn 0,.2 1,.4", "", "probabilities of '1'"),
        ("y,P(spam) ham,.2 ham,.4", "", "probabilities of 'spam'"),
        ("y,prob N,.2 Y,.4", "", "probabilities of 'Y'"),
        # Whole numbers.
        ("y,p_1 0,0 1,1", "", "probabilities of '1'"),
        ("y,logit 0,0 1,1", "--logits", "logits of '1'"),
        ("y,pred" + " 10,10 60,90 90,60" * 3, "", "predicted labels"),
        ("y,pred 1,1.5" + " 1,1 2,2 3,3" * 3, "", "predicted numbers"),
        ("y,pred 1,1 2,7 3,8", "--task classification", "predicted labels"),
        ("y,pred -1,0 1,1", "", "probabilities of '1'"),
        ("y,pred 0,0 0,0 1,70 1,90 0,0", "", "probabilities of '1'"),
        ("y,pred 0,0 1,1", "--positive 1", "probabilities of '1'"),
        ("y,pred 1,0 1,1", "", "predicted labels"),
        ("y,pred 1,1 2,1", "", "predicted labels"),
        ("y,pred 120,118 340,351 95,95", "", "predicted numbers"),
        ("y,pred 0,0 0,0 0,0 1.5,2 2.5,0", "", "predicted numbers"),
        ("y,pred 1,1 2,3 3,3", "--task classification", "predicted labels"),
        ("y,pred 1,1 2,3 3,3", "--task regression", "predicted numbers"),
    ],
)
def test_choices(tmp_path, text, options, note):
    assert note in run_json(*arguments(tmp_path, text, options))["notes"][0]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("y,cat,dog,age cat,2.5,3.1,31.5 dog,1.5,1.2,20.5", "--logits", "'age'.*--columns"),
        ("y,cat,dog,noise cat,2.5,3.1,-9.5 dog,1.5,1.2,-8.5", "--logits", "'noise'.*--columns"),
        ("y,win,draw,loss win,2.5,3.1,-.5 draw,1.5,1.2,.3", "--logits", "'loss'.*--columns"),
        ("y,x0,x1,xgb 0,2.5,3.1,-1.5 1,1.5,1.2,.5", "--logits", "not clear.*--columns"),
        ("y,pred_1,pred_2 0,.2,.3 1,.6,.9", "", "no column|add up"),
        ("y,credit_score,xgb 0,70,.2 1,80,.7", "", "not clear.*--columns"),
        ("y,label,score 0,0,.9 1,2,.6 2,2,.7", "", "not clear.*--columns"),
        ("y,age cat,31 dog,40 fox,9", "", "just two classes.*--columns"),
        ("y,pred 1,1 2,3 3,3", "", "--task classification or --task regression"),
        ("y,pred" + "".join(f" {n},{n}" * 4 for n in range(21)), "", "--task classification or"),
        ("y,pred 1,1.5 2,2.5 3,.5", "--task classification", "just two classes"),
        ("y,pred cat,1 dog,2 fox,3", "--task classification", "just two classes"),
        ("y,pred 2,2.5 4,3.5", "--logits", "--positive"),
        ("y,cat,dog,fox cat,.7,.3,.5 dog,.2,.8,.1", "--logits", "'fox'.*--columns"),
        ("y,spam_words,prob ham,.1,.2 spam,.3,.9", "", "'prob'.*--positive"),
        ("y,p_a,p_b,c a,.5,.3,.2 b,.1,.8,.1", "--columns 2-4", "'a' has no column"),
        ("y,id,a,b 1.5,1,2,3 2.5,2,3,4", "", "which of 'a', 'b' to score"),
        ("y,id 1.5,1 2.5,2", "", "no prediction is in 'id'"),
        ("y 1.5 2.5", "", "no prediction is in the other columns"),
        ("y,a,b 1.5,2,3 2.5,3,4", "--task regression --columns a,b", "not clear"),
        (
            "y,pred" + "".join(f" k{n},a K{n},a" * 2 for n in range(21)),
            "",
            "csv: the target has many rows",
        ),
        ("y,pred a,a b,a", "--positive a", "are for classes"),
        ("y,pred 1.5,2 2.5,2", "--task regression --logits", "are for classes"),
        ("y,pred 1.5,a 2.5,b", "--task regression", "'a' is no number"),
        ("y,pred 1.5,a 2.5,b", "", "'a' is no number"),
        ("y;pred 1.234;1.234 2.500;2.400", "", "--decimal"),
    ],
)
def test_doubts(tmp_path, text, options, message):
    assert re.search(message, error_of(*arguments(tmp_path, text, options)))


@pytest.mark.parametrize(
    ("rows", "summary"), [(5, np.max), (60, np.max), (60, np.min), (60, np.mean)]
)
def test_a_summary_of_the_logits_is_no_class(tmp_path, rows, summary):
    logits = np.random.default_rng(0).normal(size=(rows, 4))

    def command(last):
        table = [[["cat", "dog", "fox"][n % 3], *logits[n, :3], last[n]] for n in range(rows)]
        path = saved(tmp_path, [["y", "logit_cat", "logit_dog", "logit_fox", "logit_z"], *table])
        return "score", path, "--target", "y", "--logits"

    assert "no row has the label 'z'" in error_of(*command(summary(logits[:, :3], axis=1)))
    assert "z" in run_json(*command(logits[:, 3]))["classes"]
