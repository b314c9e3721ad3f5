//! What every linear scheme must compute.

use hearth_client::Session;

use super::values;

pub async fn assert_every_operation(session: &Session) {
    let (a, b): (Vec<i64>, Vec<i64>) = (0..37).map(|i| (i * i - 500, 20 - 3 * i)).unzip();
    let (x, y) = (session.encrypt(&a).await.unwrap(), session.encrypt(&b).await.unwrap());
    let each =
        |f: &dyn Fn(i64, i64) -> i64| a.iter().zip(&b).map(|(&a, &b)| f(a, b)).collect::<Vec<_>>();
    let (total, dot) = (a.iter().sum::<i64>(), each(&|a, b| a * b).iter().sum::<i64>());
    let cases = [
        (&x + &y, each(&|a, b| a + b)),
        (&x + &x, each(&|a, _| 2 * a)),
        (&x - &x.clone(), vec![0; 37]),
        (&x * 0, vec![0; 37]),
        (-&x * -7 - &y, each(&|a, b| 7 * a - b)),
        (&x - &b + 5, each(&|a, b| a - b + 5)),
        (&x * &b + &y, each(&|a, b| a * b + b)),
        ((&x + 5).sum(), vec![total + 5 * 37]),
        (&x * 37 - x.sum(), each(&|a, _| 37 * a - total)),
        (x.sum() * &b + &a, each(&|a, b| total * b + a)),
        (x.dot(&b), vec![dot]),
        ((&x * &b).dot(2), vec![2 * dot]),
        (x.matrix_product(&[b.clone(), vec![1; 37], vec![0; 37]]), vec![dot, total, 0]),
    ];
    let results = session.evaluate_all(&cases.clone().map(|case| case.0)).await.unwrap();
    for (result, (_, expected)) in results.iter().zip(cases) {
        assert_eq!(session.decrypt(result).await.unwrap(), expected);
    }
    let again = session.upload(&session.download(&results[6]).await.unwrap()).await.unwrap();
    assert_eq!(values(session, again.sum() - y.sum()).await, [dot]);
}
