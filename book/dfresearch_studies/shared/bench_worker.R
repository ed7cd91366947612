# ranger as a worker. It answers as bench_worker.py does; the job comes as arguments NAME=VALUE.
fields <- commandArgs(TRUE)
job <- as.list(setNames(sub("^[^=]*=", "", fields), sub("=.*", "", fields)))
say <- function(...) {
    figures <- c(...)
    cat("{", paste(sprintf('"%s": %.9g', names(figures), figures), collapse = ", "), "}\n")
    flush(stdout())
}
if (!requireNamespace("ranger", quietly = TRUE)) {
    cat("null\n")
    quit()
}

read <- function(path) {
    if (file.exists(paste0(path, ".csv"))) return(read.csv(paste0(path, ".csv"), stringsAsFactors = TRUE))
    shape <- scan(paste0(path, ".shape"), quiet = TRUE)
    cells <- readBin(paste0(path, ".bin"), "double", prod(shape))
    if (length(shape) == 1) return(cells)
    matrix(cells, shape[1], byrow = TRUE, dimnames = list(NULL, paste0("x", 1:shape[2])))
}
X <- read("X")
X_test <- read("X_test")
y_test <- read("y_test")
regression <- job$regression == "True"
y <- if (regression) read("y") else factor(read("y"))

# A seed of zero would mean none.
fit <- function() ranger::ranger(
    x = X, y = y, num.trees = as.integer(job$n_trees), seed = as.integer(job$seed) + 1,
    mtry = if (regression) ncol(X), probability = !regression,
    min.node.size = as.integer(job$min_node_size), respect.unordered.factors = job$factors,
    oob.error = FALSE, num.threads = 1, verbose = FALSE
)
answer <- function(rows) predict(forest, rows, num.threads = 1, verbose = FALSE)$predictions
accuracy <- function() {
    answers <- answer(X_test)
    if (regression) return(1 - mean((answers - y_test)^2) / mean((y_test - mean(y_test))^2))
    mean(as.numeric(colnames(answers))[max.col(answers, "first")] == y_test)
}
leaves <- function() mean((lengths(forest$forest$split.varIDs) + 1) / 2)
timed <- function(work) {
    took <- system.time(work)
    c(seconds = took[[1]] + took[[2]], wall = took[[3]])
}

if (job$work == "shares") {
    # A category that only test rows have also takes its place in the alphabetical order.
    for (j in which(sapply(X, is.factor))) {
        both <- sort(union(levels(X[[j]]), levels(X_test[[j]])))
        X[[j]] <- factor(X[[j]], both)
        X_test[[j]] <- factor(X_test[[j]], both)
    }
    forest <- fit()
    write.table(answer(X_test), "shares.csv", sep = ",", row.names = FALSE, col.names = FALSE)
}
if (job$work == "predict") {
    saveRDS(fit(), "ranger", compress = FALSE)
    forest <- readRDS("ranger")
    fixed <- c(size_mb = file.size("ranger") / 1e6, leaves = leaves(), accuracy = accuracy())
}
batch <- X_test[rep_len(seq_len(nrow(X_test)), 10000), ]
say()
input <- file("stdin", "r")
while (length(readLines(input, 1))) {
    if (job$work == "fit") {
        say(timed(forest <- fit()), accuracy = accuracy(), leaves = leaves())
    } else {
        singly <- timed(for (i in 1:3) answer(batch[i, , drop = FALSE]))[["seconds"]]
        say(timed(answer(batch)), fixed, row_microseconds = 1e6 * singly / 3)
    }
}
